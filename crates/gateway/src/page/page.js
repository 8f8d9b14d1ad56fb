import { Run } from "./run.js";
import { Screen } from "./screen.js";
import { STARTERS } from "./starters.js";
import { figures, sentence, size } from "./words.js";

const REFRESH_MS = 2000;
// The wall limit leaves a person time to type an answer.
const WALL_MS = 60_000;
const CPU_MS = 10_000;
const MOST_COMPILER_CHARACTERS = 50_000;

const $ = (id) => document.getElementById(id);
const screen = new Screen($("output"), $("dropped"));
const hasKeys = document.documentElement.dataset.hasKeys === "true";

// The key is kept only here and in its field, never in the browser's storage.
let key = "";
let ceilings = {};
let languages = [];
let chosen = null;
const drafts = new Map();
let run = null;
let takesInput = false;
// Counts the keys tried, so that an answer to an earlier one is ignored.
let attempt = 0;

function show(id, text, className = "") {
  // Unchanged text is not set again, or a screen reader would repeat it.
  if ($(id).textContent !== text) $(id).textContent = text;
  $(id).className = className;
}

function enableControls() {
  const focused = document.activeElement;
  $("language").disabled = $("run").disabled = run !== null || chosen === null;
  $("stop").disabled = run === null;
  for (const id of ["input", "send", "end-input"]) $(id).disabled = !takesInput;
  // Keystrokes that were meant for the program must not press a button.
  const next = $("input-form").contains(focused) ? "output" : run ? "stop" : "run";
  if (focused?.disabled) $(next).focus({ preventScroll: true });
}

async function ask(path) {
  if (/[^ -~]/.test(key)) {
    throw Object.assign(new Error("a key has only ASCII characters: copy it again"), { status: 401 });
  }
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(path, { headers, cache: "no-store" }).catch(() => {
    throw new Error("the gateway can't be reached");
  });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `the gateway answered with status ${response.status}`;
  throw Object.assign(new Error(message), { status: response.status });
}

function showLoad({ version, load, totals }) {
  show("version", version);
  show("state", ...(load.draining ? ["Stopping", "bad"] : ["Ready", "good"]));
  show("running", `${load.running} of ${load.slots}`);
  show("waiting", `${load.waiting} of ${load.queue}`);
  show("memory", `${size(load.memory_reserved)} of ${size(load.memory)}`);
  show("finished", Object.values(totals.verdicts).reduce((sum, count) => sum + count, 0).toLocaleString());
}

function showLanguages() {
  const cell = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  $("languages").replaceChildren(...languages.flatMap(({ name, about, version, error }) =>
    [cell("dt", about || name), cell("dd", version ?? error ?? "not installed")]));
  const usable = languages.filter(({ version }) => version);
  $("language").replaceChildren(...usable.map(({ name, about }) => new Option(about || name, name)));
  const wanted = chosen?.name ?? "python";
  if (usable.some(({ name }) => name === wanted)) $("language").value = wanted;
  choose();
}

function choose() {
  if (chosen) drafts.set(chosen.name, $("source").value);
  const typedEarly = chosen ? "" : $("source").value;
  chosen = languages.find(({ name }) => name === $("language").value) ?? null;
  if (chosen) $("source").value = typedEarly || (drafts.get(chosen.name) ?? STARTERS.get(chosen.name) ?? "");
  enableControls();
}

async function refresh(own) {
  if (own !== attempt) return;
  try {
    if (!document.hidden || languages.length === 0) {
      const status = await ask("v1/status");
      if (own !== attempt) return;
      ceilings = status.ceilings;
      showLoad(status);
      show("notice", "");
    }
    if (languages.length === 0) {
      ({ languages } = await ask("v1/languages"));
      showLanguages();
    }
  } catch (error) {
    if (own !== attempt) return;
    show("notice", sentence(error.message), "bad");
    for (const id of ["state", "running", "waiting", "memory", "finished"]) show(id, "–");
    if (error.status === 401) return;
  }
  setTimeout(refresh, REFRESH_MS, own);
}

function showCompiler(compile) {
  const said = (compile?.stdout.text ?? "") + (compile?.stderr.text ?? "");
  const rest = said.length > MOST_COMPILER_CHARACTERS ? "\n[the rest is not shown]" : "";
  show("compiler", said.slice(0, MOST_COMPILER_CHARACTERS) + rest);
  $("compiler-part").hidden = !said;
}

function started() {
  show("verdict", "Running…");
  takesInput = true;
  enableControls();
}

function ended({ result, problem }) {
  screen.draw();
  showCompiler(result?.compile);
  show("verdict", sentence(result?.message ?? problem), result?.verdict === "ok" ? "good" : "bad");
  show("figures", result ? figures(result) : "");
  [run, takesInput] = [null, false];
  enableControls();
}

function start() {
  if (run || !chosen) return;
  screen.clear();
  showCompiler(null);
  show("verdict", chosen.compiled ? "Compiling…" : "Starting…");
  show("figures", "");
  const within = (name, wanted) => Math.min(wanted, ceilings[name] ?? wanted);
  const body = {
    language: chosen.name,
    sources: [{ name: `main.${chosen.extensions[0]}`, text: $("source").value }],
    limits: { wall_ms: within("wall_ms", WALL_MS), cpu_ms: within("cpu_ms", CPU_MS) },
  };
  run = new Run(body, key, { started, ended, output: (stream, text) => screen.add(stream, text) });
  enableControls();
}

function type(text) {
  run.type(text);
  screen.add("typed", text);
  $("input").value = "";
}

function onSubmit(id, act) {
  $(id).addEventListener("submit", (event) => {
    event.preventDefault();
    act();
  });
}

onSubmit("program", start);
onSubmit("input-form", () => type(`${$("input").value}\n`));
onSubmit("key-form", () => {
  key = $("key").value.trim();
  refresh(++attempt);
});
$("language").addEventListener("change", choose);
$("stop").addEventListener("click", () => run.stop());
$("end-input").addEventListener("click", () => {
  type($("input").value);
  run.endInput();
  takesInput = false;
  enableControls();
});
$("source").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) start();
});

$("key-form").hidden = !hasKeys;
if (hasKeys) show("notice", "This gateway needs a key. The page forgets it when you leave.");
else refresh(attempt);
