// Runs a function in a fresh sandbox and prints its result. Needs Node 18 or later.
//
// AIRLOCK_API_KEY=$(airlock key create example) node task.mjs

const url = process.env.AIRLOCK_URL ?? "http://127.0.0.1:8080";

const response = await fetch(`${url}/api/tasks`, {
  method: "POST",
  headers: {
    Authorization: `Bearer ${process.env.AIRLOCK_API_KEY}`,
    "Content-Type": "application/json",
  },
  body: JSON.stringify({
    language: "javascript",
    code: "function total({ prices }) { return prices.reduce((a, b) => a + b); }",
    entrypoint: "total",
    args: { prices: [12, 30] },
  }),
});
const result = await response.json();
if (!response.ok) throw new Error(result.message);
console.log(`the total is ${result.output}`);
