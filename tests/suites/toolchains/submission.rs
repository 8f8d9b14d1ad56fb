//! Source files in a folder, and the `jailctl run` that names them.

use std::fs;
use std::path::Path;

use jaild_tests::*;

pub struct Submission {
    pub folder: Folder,
    names: Vec<String>,
}

pub fn source(name: &str, text: impl AsRef<[u8]>) -> Submission {
    Submission { folder: Folder::default(), names: Vec::new() }.and(name, text)
}

impl Submission {
    pub fn and(mut self, name: &str, text: impl AsRef<[u8]>) -> Self {
        self.names.push(format!("./{name}"));
        self.beside(name, text)
    }

    /// A file that is in the folder, but is not named as a source.
    pub fn beside(self, name: &str, text: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(Path::new(&self.folder.path(name)).parent().unwrap()).unwrap();
        self.folder.write(name, text);
        self
    }

    pub fn job<'a>(&self) -> Job<'a> {
        self.with_arguments(&[])
    }

    pub fn with_arguments<'a>(&self, arguments: &[&str]) -> Job<'a> {
        // `option` passes two words on as they are, and the first one here needs no value.
        let add = |job: Job<'a>, name: &String| job.option("--priority=0", name);
        self.names.iter().fold(command(arguments).from(&self.folder), add)
    }

    #[track_caller]
    pub fn run(&self) -> Run {
        self.job().run()
    }
}
