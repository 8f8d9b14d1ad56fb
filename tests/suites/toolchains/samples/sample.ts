// The same sample in every language: the first argument chooses what it does.
import { createInterface } from "readline";

const [mode, amount] = process.argv.slice(2);
const recurse = (): number => recurse() + 1;

if (mode === "ask") {
  createInterface({ input: process.stdin }).on("line", (line: string) => console.log("é", line));
} else if (mode === "rest") {
  setTimeout(() => {
    for (const end = Date.now() + 300; Date.now() < end; );
  }, 300);
} else if (mode === "hold") {
  Array.from({ length: Number(amount) }, () => new Array(1 << 17).fill(0.5));
} else if (mode === "grab") {
  new ArrayBuffer(2 ** 46);
} else if (mode === "recurse") {
  recurse();
} else if (mode === "hang") {
  console.log("a");
  for (;;);
} else {
  process.exit(1);
}
