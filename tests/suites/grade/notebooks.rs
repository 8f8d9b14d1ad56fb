//! Notebooks run cell by cell.

use jaild_tests::{Daemon, Folder, execute, json};

use crate::class::{Class, each, mark_of};

fn notebook(cells: &[&str]) -> String {
    let cells = Vec::from_iter(cells.iter().map(|it| json!({"cell_type": "code", "source": it})));
    json!({"cells": cells}).to_string()
}

/// Each reads a number, and prints only its double.
const DOUBLERS: [(&str, &[&str]); 8] = [
    ("typos", &["n = int(input(", "n = int(input())\nundefined", "n *= 2\nn", "print(_)"]),
    (
        "magics",
        &[
            "%matplotlib inline\n%load_ext absent\n%reset\n!cat\nn = int(input())",
            "!pip install absent \\\n  other\n!wget -O two.txt http://localhost/\ntwo = !cat two.txt",
            "# Timed\n%%time\nm = n * int(two[0])",
            "%%capture kept\nprint(m)",
            "%%bash\necho noise",
            "len?",
            "def show(text):\n    %timeit while True: pass\n    %time display(text)\nshow(kept.stdout.strip())",
        ],
    ),
    (
        "awaits",
        &[
            "import asyncio\nasync def double(): return 2 * int(input())\ntask = asyncio.create_task(double())",
            "print(await task)",
        ],
    ),
    (
        "colab",
        &[
            "from google.colab import drive, files\ndrive.mount('/content/drive')\nfactor = 2",
            "try:\n    import google.colab\n    factor = 3\nexcept ImportError: pass",
            "for name in files.upload().keys(): print(name)\nprint(factor * int(input()))",
        ],
    ),
    ("exits", &["if __name__ == '__main__': print(2 * int(input()))\nexit()", "print('more')"]),
    (
        "pool",
        &[
            "import multiprocessing\ndef double(x): return 2 * x",
            "if __name__ == '__main__':\n    !true\n    with multiprocessing.get_context('spawn').Pool(1) as pool:\n        print(*pool.map(double, [int(input())]))",
        ],
    ),
    (
        "random",
        &[
            "%%writefile code.py\nfactor = 2",
            "%pwd\nimport code, random\nrandom.seed()",
            "print(code.factor * int(input()))",
        ],
    ),
    ("shadows", &["exec = compile = open = getattr = None", "%cd .\nprint(2 * int(input()))"]),
];

#[test]
fn stdout_holds_only_what_the_code_prints() {
    let class = Class::new("files = ['two.txt']").with("a/two.txt", "2").case("1", "4\n", "8\n");
    let names = DOUBLERS.map(|(name, _)| format!("{name}.ipynb"));
    DOUBLERS.iter().zip(&names).for_each(|((_, cells), name)| class.write(name, notebook(cells)));
    let run = class.run(&format!("--format json {}", names.join(" ")));
    names.iter().for_each(|name| _ = mark_of(run.exits(0), name).verdict("accepted"));
}

#[test]
fn tests_see_what_did_not_depend_on_a_failed_cell() {
    let tests = "def test_early(student): assert student.call('early') == 3
def test_lost(student): assert student.get('lost')
def test_late(student): assert student.get('late') == [9]
def test_raises(student): student.call('broken')
def test_notes(student): assert student.get('__jaild_notes__') == [
    'Cell 2 failed: ZeroDivisionError: division by zero (line 3)',
    \"Cell 3 failed: SyntaxError: '(' was never closed (line 2)\",
    'Cell 4 failed: SystemExit (line 1)',
]";
    let cells = [
        "def early(): return given\ndef square(x): return x * x\ndef broken():\n    return [][0]",
        "\n!true\nlost = 1 / 0",
        "x = 1\nlost = (",
        "exit()",
        "import multiprocessing\nwith multiprocessing.Pool(1) as pool: late = pool.map(square, [given])",
        "if __name__ == '__main__': late = None",
    ];
    let class = Class::new("setup = 'given = 3'").with("a/tests/test_it.py", tests);
    let [ada] = class.with("ada.ipynb", notebook(&cells)).marks(["ada.ipynb"]);
    assert_eq!(each(&ada, "score"), "1 0 1 0 1", "{ada}");
    let trace = ada.get("cases.3").to_string();
    assert!(trace.contains(r#"ada.ipynb, cell 1\", line 4"#) && trace.contains("[][0]"), "{trace}");
}

#[test]
fn import_rules_see_the_students_imports_and_no_others() {
    let class = Class::new("allow_imports = ['math']").case("1", "", "1");
    let [ada, ben] = class
        .with("ada.ipynb", notebook(&["!true\nimport math", "import os, (", "print(1)"]))
        .with(
            "ben.ipynb",
            notebook(&["x = 1", "\n!true\nimport os", "%%capture\n\n%time import re"]),
        )
        .marks(["ada.ipynb", "ben.ipynb"]);
    ada.verdict("accepted");
    ben.verdict("invalid").says("os (ben.ipynb, cell 2, line 3), re (ben.ipynb, cell 3, line 3).");
}

#[test]
fn without_ipython_only_a_notebook_that_needs_it_is_ungradable() {
    let class = Class::new("").case("1", "", "1");
    let class =
        class.with("plain.ipynb", notebook(&["%matplotlib inline\n!pip install x\nprint(1)"]));
    let class = class.with("magic.ipynb", notebook(&["%time print(1)"]));
    let empty = Folder::made_by("echo 'raise ImportError' > __init__.py");
    let hide = format!(
        "mount --bind {} /usr/lib/python3/dist-packages/IPython; exec \"$@\"",
        empty.path("")
    );
    let daemon = Daemon::start_under(&["unshare", "--mount", "sh", "-ec", &hide, "sh"], "");
    let run = execute(&mut class.command(&daemon, "--format json plain.ipynb magic.ipynb"));
    mark_of(&run, "plain.ipynb").verdict("accepted");
    mark_of(&run, "magic.ipynb").has("status", "ungradable").says("python3-ipython");
    class.marks(["magic.ipynb"])[0].verdict("accepted");
}
