// Split twelve shards among the copies of this program. Each copy needs a sidecar of its own:
//   lease-identity hold --group workers --take-keys --members-listen 127.0.0.1:8082
import { setTimeout as sleep } from "node:timers/promises";

const sidecar = process.env.SIDECAR_URL ?? "http://127.0.0.1:8082";
const LONGEST_PIECE_MS = 300;
let stopping = false;
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => (stopping = true));

async function work(shard, token) {
  const began = Date.now();
  await sleep(100); // One piece of work. Send the token with each write.
  console.log(`${shard} token ${token} from ${began / 1000} to ${Date.now() / 1000}`);
}

async function serve(shard) {
  const url = `${sidecar}/v1/claims/${encodeURIComponent(shard)}`;
  const call = (method) => fetch(url, { method }).then((r) => r.json()).catch(() => ({}));
  while (!stopping) {
    const sentAt = performance.now(); // The validity counts from before the request.
    const { token, validForSeconds = 0, wanted } = await call("PUT");
    const leftMs = sentAt + validForSeconds * 1000 - performance.now();
    if (wanted) await call("DELETE");
    else if (leftMs > LONGEST_PIECE_MS) await work(shard, token);
    else await sleep(250); // The shard is not ours now.
  }
  await call("DELETE");
}

for (let number = 0; number < 12; number++) serve(`shard-${number}`);
