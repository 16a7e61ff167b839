"""`@membership.sharded`: each object is handled by the replica that owns its uid.

Every replica watches every object, and kopf keeps its record of the work on the object itself. So:

- `cycle.py` lets only the owner read and write that record. For the others, kopf sees no work.
- `pickup.py` remembers what a replica has left undone, and does it when the key comes.
- `handlers.py` runs each kind of handler under a claim, so that the key stays until it has ended.
"""
