// Runs Jest in this process, and writes what happens for jailctl. Jest loads this file again as its
// test runner, its transformer and its resolver.
"use strict";
const fs = require("fs");
const path = require("path");
const vm = require("vm");

// The tests can replace any of these with a mock.
const { appendFileSync, readFileSync, writeSync } = fs;
const { reallyExit, uptime } = process;

const lines = (name) => readFileSync(`/program/${name}`, "utf8").split("\n").filter(Boolean);
const escaped = (text) =>
  String(text).slice(0, 2000).replace(/\x1b\[[\d;]*m|\r/g, "").replace(/[\\\n\t]/g, (c) => JSON.stringify(c).slice(1, -1));
const write = (...fields) => appendFileSync("/work/.jaild-events", fields.map(escaped).join("\t") + "\n");
const own = (file) => path.relative("/work", file);
const isInstructors = (file) => [...lines("tests"), ...lines("support")].includes(own(file));

/** Starts a test or a group, and marks its place in the output. */
function begin(kind, file, name) {
  for (const stream of [1, 2]) writeSync(stream, "\x1e");
  write(kind, file, name, Math.round(uptime() * 1000));
}

const PLUGINS = ["babel-plugin-jest-hoist", "@babel/plugin-transform-modules-commonjs"];
/** Finds a module that is installed with Jest, or beside it. */
const locate = (name) => require.resolve(name, { paths: [path.dirname(require.resolve("jest"))] });
const beside = (name) => require(locate(name));

/** The message, and the message with the stack frames of the tests and the submission. */
function explain(thrown) {
  const error = Array.isArray(thrown) ? (thrown[0] ?? thrown[1]) : thrown;
  const text = String(error?.message ?? error).slice(0, 1000);
  const message = error?.name && !error.matcherResult ? `${error.name}: ${text}` : text;
  const frames = String(error?.stack).split("\n").filter((line) => /^ +at .*\/work\//.test(line));
  return [message, [message, ...frames.slice(0, 6)].join("\n").replaceAll("/work/", "")];
}

/** Keeps the instructor's unfinished tests, and lists them all. */
function plan(root, file) {
  const [done, taken, tests] = [new Set(lines("done")), new Set(), []];
  const isDone = (node) => done.has(`${escaped(file)}\t${escaped(node.label)}`);
  const visit = (block, modes) => {
    for (const node of block.children) {
      const plain = block.label ? `${block.label} > ${node.name}` : String(node.name);
      node.label = plain;
      for (let copy = 2; taken.has(node.label); copy++) node.label = `${plain} (${copy})`;
      if (node.children) {
        taken.add(node.label);
        visit(node, [...modes, node.mode]);
        continue;
      }
      // A student's module can define tests too.
      const definedIn = /\/work\/.*?(?=:\d+:\d+)/.exec(node.asyncError?.stack)?.[0];
      if (definedIn && !isInstructors(definedIn)) continue;
      taken.add(node.label);
      tests.push([node, [...modes, node.mode]]);
    }
  };
  root.label = "";
  visit(root, []);
  const hasOnly = tests.some(([, modes]) => modes.includes("only"));
  const wanted = new Set();
  for (const [test, modes] of tests) {
    const isOff = modes.includes("skip") || modes.includes("todo") || (hasOnly && !modes.includes("only"));
    write(isOff ? "off" : "test", file, test.label);
    if (!isOff) wanted.add(test);
    // One at a time, so that a crash has one cause.
    test.concurrent = false;
  }
  const prune = (block) => {
    block.children = block.children.filter((node) => !isDone(node) && (node.children ? prune(node) : wanted.has(node)));
    return block.children.length > 0;
  };
  prune(root);
  write("listed", file, "");
}

let syntaxError;
const loaded = new Set();

async function runFile(globalConfig, config, environment, runtime, testPath, ...rest) {
  const file = own(testPath);
  loaded.add(testPath);
  const inherited = environment.handleTestEvent?.bind(environment);
  environment.handleTestEvent = (event, state) => {
    const { name, test, describeBlock: block } = event;
    if (name === "run_start") {
      plan(state.rootDescribeBlock, file);
      state.hasFocusedTests = false;
    } else if (name === "run_describe_start" && block.label) {
      begin("open", file, block.label);
    } else if (name === "run_describe_finish" && block.label) {
      write("close", file, block.label);
    } else if (name === "test_start") {
      begin("start", file, test.label);
    } else if (name === "test_done") {
      if (test.errors.length > 0) write("fail", file, test.label, ...explain(test.errors[0]));
      else write("pass", file, test.label);
    }
    return inherited?.(event, state);
  };
  const circus = beside("jest-circus/runner");
  syntaxError = undefined;
  begin("open", file, "");
  try {
    return await (circus.default ?? circus)(globalConfig, config, environment, runtime, testPath, ...rest);
  } catch (error) {
    const lacks = /^Cannot find module '([^./'][^']*)' from '([^']+)'/.exec(error?.message);
    const isOurs = syntaxError ? isInstructors(syntaxError.file) : lacks && isInstructors(`/work/${lacks[2]}`);
    if (isOurs) write("mistake", file, "", (syntaxError?.texts ?? explain(error))[0].split("\n")[0]);
    write(syntaxError ? "invalid" : "broken", file, "", ...(syntaxError?.texts ?? explain(error)));
    throw error;
  } finally {
    write("close", file, "");
  }
}

/** Babel is slow to load, so it gets only ES modules and files with mocks to hoist. */
function transform(code, filename) {
  let error;
  try {
    vm.compileFunction(code.replace(/^#!/, "//"), [], { filename });
    if (!/\bjest\.(un)?mock\(|\bimport\(/.test(code)) return { code };
  } catch (thrown) {
    error = thrown;
  }
  try {
    if (error && !/\b(import|export)\b/.test(code)) throw error;
    const plugins = PLUGINS.map(beside);
    const options = { filename, plugins, configFile: false, babelrc: false, retainLines: true, highlightCode: false };
    return beside("@babel/core").transformSync(code, { ...options, sourceType: "unambiguous" });
  } catch (thrown) {
    const details = (thrown === error ? thrown.stack.split("\n    at ")[0] : thrown.message).replaceAll("/work/", "");
    const cause = thrown.message.split("\n")[0].replace(`${filename}: `, "");
    syntaxError = { file: filename, texts: [`Syntax error in ${own(filename)}: ${cause}`, details] };
    throw thrown;
  }
}

/** A test may ask for a file by a path, or a name, that the submission doesn't use. */
function resolve(request, options) {
  try {
    return options.defaultResolver(request, options);
  } catch (error) {
    const stem = (name) => path.basename(name).replace(/\.[cm]?js$/, "").toLowerCase();
    const sources = lines("sources");
    const named = sources.find((name) => stem(name) === stem(request));
    const isCode = /^(\.[cm]?js)?$/.test(path.extname(request));
    const found = named ?? (sources.length === 1 && isCode ? sources[0] : undefined);
    if (!found || !request.startsWith(".") || !`${options.basedir}/`.startsWith("/work/")) throw error;
    return `/work/${found}`;
  }
}

async function main() {
  const done = lines("done");
  const files = lines("tests").filter((file) => !done.includes(`${escaped(file)}\t`));
  // These stand for a file's tests if the submission keeps it from loading.
  for (const file of files) {
    const titles = readFileSync(file, "utf8").matchAll(/^[ \t]*(?:test|it)(?:\.each\b[^]*?[)`])?\s*\(\s*(["'`])(.*?)\1/gm);
    for (const [, , title] of titles) write("guess", file, title);
  }
  const settings = lines("support").find((name) => /^jest\.config\.(c?js|json)$/.test(name));
  const config = {
    // Jest's own limit of five seconds would count the time spent waiting for a core.
    testTimeout: 3600000,
    ...(settings ? require(`/work/${settings}`) : {}),
    rootDir: "/work",
    testRunner: __filename,
    resolver: "/program/resolver.cjs",
    transform: { "^/work/.*\\.[cm]?js$": __filename },
    testMatch: ["**/*"],
    testRegex: [],
    moduleFileExtensions: ["js", "mjs", "cjs", "json", "node"],
    cacheDirectory: "/tmp/jest",
    collectCoverage: false,
    reporters: [],
  };
  if (files.length > 0) {
    const options = { config: JSON.stringify(config), runInBand: true, ci: true, watchman: false, verbose: true };
    const paths = files.map((file) => `/work/${file}`);
    const { results } = await require("jest").runCLI({ ...options, runTestsByPath: true, _: paths }, ["/work"]);
    // Such a file may ask for an environment that the host lacks.
    const refused = results.testResults.find((result) => !loaded.has(result.testFilePath));
    if (refused) write("mistake", own(refused.testFilePath), "", refused.testExecError?.message);
  }
  write("end", "", "");
  reallyExit.call(process, 0);
}

module.exports = Object.assign(runFile, { process: transform, resolve });
if (require.main === module) {
  if (process.argv[2] === "--find") {
    try {
      ["jest-circus/runner", "@babel/core", ...PLUGINS].forEach(locate);
    } catch (error) {
      console.error(error.message.split("\n")[0]);
      process.exit(1);
    }
  } else {
    main();
  }
}
