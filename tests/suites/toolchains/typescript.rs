//! TypeScript as students write it, whether or not the host has Node's types.

use crate::submission::source;

#[test]
fn a_program_may_mix_every_style_of_module() {
    let main = r#"import * as fs from "fs";
        import path from "node:path";
        import { Shape } from "./lib/shape.js";
        const { name } = require("./name");
        const words: string[] = [...new Set<string>(fs.readFileSync(0, "utf8").trim().split(" "))];
        await new Promise((done) => setTimeout(done));
        console.log(words.findLast(Boolean) ?? "", new Shape(2).area, name, require.main === module);
        console.log(path.basename(import.meta.url), fs.readdirSync(__dirname).join());
        throw new Error("oops");"#;
    let shape = "export class Shape { #n = 2; constructor(private side: number) {}
        get area(): number { return this.side ** this.#n; } }";
    let submission = source("main.ts", main)
        .and("lib/shape.ts", shape)
        .and("name.ts", "export const name: string = 'é';")
        .and("package.json", r#"{"type": "module"}"#);
    let run = submission.job().input("a b a\n").run();
    run.verdict("exit").prints("b 4 é true\nmain.ts lib,main.ts,name.ts,package.json\n");
    run.complains("/work/main.ts:9").has("compile.stderr.bytes", 0);
}

#[test]
fn a_type_error_fails_the_compile_unless_a_flag_makes_it_a_warning() {
    let submission = source("a.ts", "const n: number = 'a';\nconsole.log(n);");
    submission.run().verdict("compile").complains("a.ts(1,7): error TS2322");
    let run = submission.job().options("--compile-flag --noEmitOnError=false").run();
    run.ok().prints("a\n").complains("warning TS2322");
}

#[test]
fn a_lack_of_nodes_types_fails_no_correct_program() {
    let main = "import * as readline from 'readline';
        const input: readline.Interface = readline.createInterface({ input: process.stdin });
        input.on('line', (line) => console.log([...new Set(line.split(' '))].map((it) => it.length)));";
    let submission = source("a.ts", main);
    let run = submission.job().options("--compile-flag --strict").input("ab c ab\n").run();
    run.ok().prints("[ 2, 1 ]\n");
}
