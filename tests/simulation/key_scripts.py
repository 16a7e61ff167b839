"""Random scripts for `KeyWorld`. Each theme has few kinds of trouble, so that they often meet."""

import random

FAULTS_END = 150

_TARGETS = (".", ".", "renew", "list|watch|event", "event", "event", "list", "get", "roster")
_TARGETS += ("roster-put", "roster-get", "roster|event", "renew|event", "get|event|list")


class _Writer:
    def __init__(self, seed, elders, programs=False):
        self.draw = draw = random.Random(f"script {seed}")
        self.lines, self.running, self.count, self.at = [], [], 0, 0
        self.intervals = draw.choice([[10], [10], [4, 10], [3, 10, 20]])
        self.stable_share = draw.choice([0, 0, 0.7])
        self.elder_share, self.has_elders = draw.choice([0.3, 0.6]) * elders, elders
        self.elders, self.patiences, self.victim = set(), [2, 30], None
        self.sidecars, self.roles = set(), []
        if programs:
            self.roles = draw.choice([["sidecar"], ["only"], ["sidecar", "only"]])
            self.roles += draw.choice([[], ["plain"]])

    def say(self, *words, after=0):
        moment = self.at + after
        self.lines.append(f"{moment:.3f} {' '.join(map(str, words))}")

    def seconds(self):
        longest = min(self.draw.choice([3, 15, 30, 30, 60, 80]), max(FAULTS_END - self.at, 1))
        return round(self.draw.uniform(0.3, 1) * longest, 2)

    def soon(self):
        return self.draw.choice([0.02, 0.2, 3, 20]) * self.draw.random()

    def anyone(self):
        """Often the same as before, because most bugs need two faults at one member."""
        if self.victim not in self.running or self.draw.random() < 0.4:
            self.victim = self.draw.choice(self.running)
        return self.victim

    def join(self, after=0, id=None):
        draw, name = self.draw, f"m{self.count}"
        options = {"interval": draw.choice(self.intervals), "skew": draw.choice([0, 0, -7200, 30])}
        if id or draw.random() < self.stable_share:
            options["id"] = id or f"s{draw.randrange(4)}"
        move, role = "join", draw.choice(self.roles) if self.roles else "plain"
        if draw.random() < self.elder_share:
            move = "elder"
            self.elders.add(name)
        elif role == "sidecar":
            move = "sidecar"
            self.sidecars.add(name)
            options |= {"program": "mixed", "failures": draw.choice([0, 0, 3])}
        else:
            options["program"] = draw.choice(["mixed", "mixed", "idle"])
            options["patience"] = draw.choice(self.patiences)
            options |= {"only": f"key-{draw.randrange(2)}"} if role == "only" else {}
        words = (f"{key}={value}" for key, value in options.items())
        self.say(move, name, *words, after=after)
        self.count += 1
        if not after:
            self.running.append(name)
            self.victim = draw.choice([name, self.victim])
        return name

    def grow(self):
        if len(self.running) >= 4:
            self.stop()
        self.join()

    def stop(self, move=None):
        self.running.remove(name := self.anyone())
        other = "hurry" if name in self.sidecars else "drain"
        self.say(move := move or self.draw.choice(["exit", "exit", "crash", other]), name)
        if move == "drain":
            self.say("exit", name, after=self.seconds())
        if move == "crash" and self.draw.random() < 0.5:
            self.say("note", name, after=self.soon())
        if len(self.running) < 2:
            self.join()

    def roll(self):
        self.stop("exit")
        self.grow()

    def crash_loop(self):
        id, after = self.draw.choice([None, f"loop{self.count}"]), 0.001
        for _ in range(3):
            name = self.join(after, id)
            self.say("crash", name, after=(after := after + self.soon()))
            if self.draw.random() < 0.5:
                self.say("note", name, after=after)

    def reopen(self):
        first, second = self.draw.sample(["leave", "open"], 2)
        self.say(first, name := self.anyone())
        self.say(second, name, after=self.soon())
        if name in self.elders:  # It has one Group at a time, so it may have ignored the move.
            self.say("open", name, after=21)

    def sicken(self):
        if (name := self.anyone()) in self.sidecars:
            self.say("sicken", name, self.seconds())

    def freeze(self):
        self.say("freeze", self.anyone(), self.seconds(), self.draw.choice([0, 3, 10, 30]))

    def network(self, name=None):
        draw = self.draw
        kind = draw.choice(["refuse", "drop", "drop", "mute", "delay", "delay", "lag"])
        # An accepted limit: a watch that loses only the events of a new elder hides that elder.
        share = 1 if self.has_elders and kind in ("drop", "mute") else draw.choice([1, 1, 0.5])
        target = draw.choice(_TARGETS)
        if not self.has_elders and draw.random() < 0.15:
            target = f"event-{self.anyone()}$"
        self.say("fault", name or self.anyone(), kind, target, self.seconds(), share)

    def outage(self):
        self.network("all")

    def set_clock(self):
        self.say("set_clock", self.anyone(), self.draw.choice([-7200, -15, 15, 7200]))

    def delete(self):
        self.say("delete", self.draw.choice([self.anyone(), self.anyone(), "roster", "all"]))

    def edit(self):
        age = self.draw.choice([0, 5, 30, 60])
        moves = f"remove {self.anyone()}", f"put_back {age}", f"restore {age}", "touch", "garble"
        self.say(move := self.draw.choice(moves))
        if move == "garble":
            self.say("delete roster", after=self.seconds())


_CHANGES = ["grow", "grow", "stop", "roll", "reopen", "crash_loop"]
_TROUBLE = ["network", "network", "network", "freeze", "outage", "delete", "edit", "set_clock"]


def faulty_script(seed, *, elders=False, programs=False):
    """Return the script, and the longest interval that a member may have.

    With `programs`, there are sidecars, or members that serve only one key, or both.
    """
    writer = _Writer(seed, elders, programs)
    draw = writer.draw
    for _ in range(draw.randint(2, 3)):
        writer.join()
    moves = [*draw.sample(_CHANGES, 2), *draw.sample(_TROUBLE, draw.randint(2, 5))]
    moves += ["sicken", "sicken", "stop"] if "sidecar" in writer.roles else []
    writer.at = draw.uniform(20, 50)
    while writer.at < FAULTS_END - 5:
        for _ in range(draw.randint(1, 5)):
            getattr(writer, draw.choice(moves))()
            writer.at += draw.choice([0.001, 0.03, 0.3, 3]) * draw.random()
        writer.at += draw.choice([5, 20, 45]) * draw.random()
    return "; ".join(writer.lines), max(writer.intervals)


def calm_script(seed):
    """Members come and go, and nothing else goes wrong."""
    writer = _Writer(seed, elders=False)
    writer.stable_share, writer.patiences = 0, [999]
    for _ in range(2):
        writer.join()
    writer.at = 50
    while writer.at < FAULTS_END - 5:
        getattr(writer, writer.draw.choice(_CHANGES))()
        writer.at += writer.draw.choice([0.03, 3, 25]) * writer.draw.random()
    return "; ".join(writer.lines)
