// Formats numbers and results for display.

export function size(bytes) {
  const [unit, scale] = bytes >= 2 ** 30 ? ["GB", 2 ** 30] : ["MB", 2 ** 20];
  return `${Number((bytes / scale).toFixed(1))} ${unit}`;
}

function time(ms) {
  return ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(2)} s`;
}

export function sentence(message) {
  return message.charAt(0).toUpperCase() + message.slice(1).replace(/[^.?!)]$/, "$&.");
}

export function figures(result) {
  const parts = [];
  if (result.verdict !== "compile" && result.wall_ms > 0) {
    parts.push(`Time ${time(result.wall_ms)}`, `CPU ${time(result.cpu_ms)}`);
    parts.push(`Memory ${size(result.memory_peak)}`);
  }
  if (result.compile?.wall_ms > 0) parts.push(`Compiler ${time(result.compile.wall_ms)}`);
  if (result.stdout.truncated || result.stderr.truncated) {
    parts.push(`Output cut at ${size(result.limits.output)}`);
  }
  return parts.join(" · ");
}
