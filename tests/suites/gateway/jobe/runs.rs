use jaild_tests::json;

use super::coderunner;

#[test]
fn a_program_reads_its_input_and_its_files() {
    let source = "print(input(), open('data.txt').read())";
    let spec = json!({"language_id": "python3", "sourcecode": source, "input": "one\n"});
    coderunner().run_with(&spec, &[("data.txt", b"two")]).prints("one two\n");
}
