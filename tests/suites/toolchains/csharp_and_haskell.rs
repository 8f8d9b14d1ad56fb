//! What C# and Haskell need beyond the promises of every language.

use crate::submission::source;

#[test]
fn a_csharp_program_has_several_files_and_its_stack_trace_has_lines() {
    let main = "using System.Linq; class Program { static void Main() {
        System.Console.WriteLine(Big.Power());
        System.Console.WriteLine(string.Join(\" \", System.IO.Directory.GetFileSystemEntries(\".\").OrderBy(it => it)));
        throw new System.Exception(\"oops\"); } }";
    let big =
        "class Big { public static object Power() => System.Numerics.BigInteger.Pow(2, 70); }";
    let run = source("Program.cs", main).and("lib/Big.cs", big).run();
    run.verdict("exit")
        .prints("1180591620717411303424\n./lib ./Program.cs\n")
        .complains("Program.cs:4");
}

#[test]
fn a_haskell_program_imports_the_modules_beside_it_and_keeps_its_arguments() {
    let main = "import qualified Data.Map as Map\nimport Data.Twice\nimport System.Directory
import System.Environment\nimport System.Exit
main = do
  getArgs >>= print . Map.toList . Map.fromList . map twice
  listDirectory \".\" >>= print . length
  exitWith (ExitFailure 3)";
    let twice = "\u{feff}module Data.Twice where\r\ntwice x = (x, x)\r\n";
    let submission =
        source("app/Main.hs", main).and("app/Data/Twice.hs", twice).and("notes.txt", "");
    let run = submission.with_arguments(&["+RTS"]).run();
    run.exits(3).prints("[(\"+RTS\",\"+RTS\")]\n2\n");
}
