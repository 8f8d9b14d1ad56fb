//! A notebook's cells as one Python script, which needs no other file. Running or importing it runs
//! the cells in its own globals, and adds none but `__jaild_notes__`.

use jaild_protocol::text::hex;

/// It is also a module of the import lister.
pub(crate) const RUNNER: &str = include_str!("notebook/jaild_notebook.py");
const HEADER: &str = "# A Jupyter notebook: jaild's code to run its cells, and then the cells.\n";

/// `cells` have their numbers, `name` is the notebook's, and `written` are the files that it saves.
pub fn script(name: &str, cells: &[(usize, String)], written: &[&String]) -> String {
    // Function tests load a library once for all tests if the text names it.
    let is_idle = |line: &str| line.starts_with("%matplotlib") || line.contains("pip install ");
    let mut lines = cells.iter().flat_map(|(_, cell)| cell.lines());
    let has_magic = lines.any(|line| line.trim_start().starts_with(['%', '!']) && !is_idle(line));
    let hint = if has_magic { "# It uses IPython.\n" } else { "" };
    // The search for the entry point passes over a file that another one imports.
    let written =
        String::from_iter(written.iter().map(|file| format!("# It may import {file:?}.\n")));
    let cells = cells.iter().map(|(number, cell)| format!("{number}: {},\n", literal(cell)));
    // Searches of a student's text, as for imports, must not find the runner's words, so it is in hex.
    format!(
        "{HEADER}{hint}{written}(lambda scope, jaild_cells: (\n\
         exec(compile(b''.fromhex('{runner}'), '<jaild>', 'exec', dont_inherit=True), scope),\n\
         scope['Notebook'](globals(), {name}).run(jaild_cells),\n\
         ))({{'__name__': 'jaild_notebook'}}, jaild_cells={{\n{cells}}})\n",
        runner = hex(RUNNER.as_bytes()),
        name = literal(name),
        cells = String::from_iter(cells),
    )
}

pub(crate) fn is_script(bytes: &[u8]) -> bool {
    bytes.starts_with(HEADER.as_bytes())
}

/// A Python string that keeps the text's lines, so that a search for an import still finds it.
fn literal(text: &str) -> String {
    let mut literal = String::from("\"\"\"\\\n");
    for c in text.chars() {
        match c {
            '\\' | '"' => literal.extend(['\\', c]),
            '\n' | '\t' => literal.push(c),
            _ if c.is_control() => literal.push_str(&format!("\\x{:02x}", u32::from(c))),
            _ => literal.push(c),
        }
    }
    literal + "\"\"\""
}
