//! The checks of a job that need no knowledge of the host.

use std::collections::{HashMap, HashSet};

use super::{FileSpec, InputEnd, Job, TypedInput, Update, wrong_version};
use crate::text::quoted;
use crate::{FolderSource, MountSpec, Refusal, RefusalCode, VERSION, WORKSPACE_PATH, image, name};

impl Update {
    /// Checks all that does not depend on the host or the job.
    pub fn check(&self) -> Result<(), Refusal> {
        let too_large = || {
            let message = "an update holds at most 1000 files and folders, and 64 MB: send several";
            Err(Refusal::new(RefusalCode::TooLarge, message))
        };
        if self.files.len() > Self::MAX_FILES || self.size() > Self::MAX_BYTES {
            return too_large();
        }
        let is_special =
            |file: &&FileSpec| file.program || file.into.is_some() || file.link.is_some();
        if let Some(file) = self.files.iter().find(is_special) {
            return Err(Refusal::request(format!(
                "an update writes only files and folders in /work: send {} without `program`, `into` or `link`",
                quoted(&file.name)
            )));
        }
        Job { files: self.files.clone(), ..Job::new([""; 0]) }
            .check_files()
            .map_err(Refusal::request)?;
        if self.entries() > Self::MAX_FILES { too_large() } else { Ok(()) }
    }

    /// How many files and folders it names, with those that lead to them.
    pub fn entries(&self) -> usize {
        let names = self.files.iter().map(|file| file.name.as_str());
        names.flat_map(|name| name::parents(name).chain([name])).collect::<HashSet<_>>().len()
    }
}

impl Job {
    /// Checks all that does not depend on the host.
    pub fn check(&self) -> Result<(), Refusal> {
        if self.v != VERSION {
            return Err(Refusal::request(wrong_version(self.v)));
        }
        self.check_command()
            .and_then(|()| self.check_files())
            .and_then(|()| self.check_options())
            .map_err(Refusal::request)
    }

    fn is_copied(&self, path: &str) -> bool {
        self.folders().any(|folder| folder == (path, FolderSource::Copied))
    }

    fn check_destination(&self, file: &FileSpec) -> Result<(), String> {
        let is_unfit =
            |target: &String| target.is_empty() || target.len() > 4095 || target.contains('\0');
        let has_place = |target: &String| {
            file.into.is_some() || !file.program && self.mounts.iter().any(|it| it.holds(target))
        };
        let problem =
            if file.into.as_ref().is_some_and(|path| file.program || !self.is_copied(path)) {
                "has an `into` that names no copied folder: give the path of one, without `program`"
            } else if file
                .link
                .as_ref()
                .is_some_and(|it| !has_place(it) || file.folder || file.size != 0)
            {
                "is a link: give it an `into` or a target in a mount, and no size or `folder`"
            } else if file.link.as_ref().is_some_and(is_unfit) {
                "links to no path: give 1 to 4095 bytes, without NUL"
            } else {
                return Ok(());
            };
        Err(format!("the file {} {problem}", quoted(&file.name)))
    }

    fn check_command(&self) -> Result<(), String> {
        if self.argv.first().is_none_or(String::is_empty) {
            return Err(
                "the job has no command: give one, such as [\"python3\", \"main.py\"]".into()
            );
        }
        if let Some(key) = self.env.keys().find(|key| key.is_empty() || key.contains('=')) {
            return Err(format!(
                "{} can't name an environment variable: give a name without '='",
                quoted(key)
            ));
        }
        if self.imports.len() > Self::MAX_IMPORTS {
            return Err(format!(
                "`imports` may name {} modules: give the first ones",
                Self::MAX_IMPORTS
            ));
        }
        let variables = self.env.iter().map(|(key, value)| format!("{key}={value}"));
        for word in self.argv.iter().cloned().chain(variables) {
            if word.contains('\0') {
                return Err(format!(
                    "{} holds a NUL character: send such data as input or a file",
                    quoted(&word)
                ));
            }
            if word.len() > Self::MAX_ARGUMENT {
                return Err(format!(
                    "{} is longer than the kernel's limit of 128 KB: send it as input or a file",
                    quoted(&word)
                ));
            }
        }
        Ok(())
    }

    fn check_files(&self) -> Result<(), String> {
        let too_many = |what| {
            format!(
                "the job {what} more than {} files and folders: pack them into an archive",
                Self::MAX_FILES
            )
        };
        if self.collect.len() > Self::MAX_FILES {
            return Err(too_many("collects"));
        }
        let is_whole = |name: &str| name == "." || name == WORKSPACE_PATH && self.is_copied(name);
        for wanted in self.collect.iter().filter(|wanted| !is_whole(wanted)) {
            name::check(wanted).map_err(|error| format!("collect: {error}"))?;
        }
        let mut is_folder = HashMap::new();
        for file in &self.files {
            name::check(&file.name).map_err(|error| error.to_string())?;
            self.check_destination(file)?;
            if file.folder && file.size != 0 {
                return Err(format!(
                    "the folder {} has a size: give it size 0",
                    quoted(&file.name)
                ));
            }
            if file.mtime.is_some_and(|mtime| !(-1e11..1e11).contains(&mtime)) {
                return Err(format!(
                    "the mtime of {} is out of range: give it in seconds since 1970",
                    quoted(&file.name)
                ));
            }
            let parents = name::parents(&file.name).map(|parent| (parent, true));
            for (path, folder) in parents.chain([(file.name.as_str(), file.folder)]) {
                if *is_folder.entry((file.program, &file.into, path)).or_insert(folder) != folder {
                    return Err(format!(
                        "{} is given both as a file and as a folder: rename one",
                        quoted(path)
                    ));
                }
            }
            if is_folder.len().max(self.files.len()) > Self::MAX_FILES {
                return Err(too_many("has"));
            }
        }
        Ok(())
    }

    fn check_options(&self) -> Result<(), String> {
        MountSpec::check_all(&self.mounts)?;
        self.image.as_deref().map_or(Ok(()), image::check_name)?;
        if self.stdin_size.is_some() && (self.stdin || self.stdin_end == InputEnd::Stop) {
            return Err("stdin_size makes the input a file, so it can't go with stdin or with \
                        stdin_end \"stop\": send the input in I frames"
                .into());
        }
        if self.tty && (self.stdin_size.is_some() || self.pair.is_some()) {
            return Err("tty makes the input a terminal, so it can't go with stdin_size or pair: \
                        send the input in I frames"
                .into());
        }
        let is_unfit = |typed: &TypedInput| {
            self.stdin_size.is_none() || typed.sign.len() > TypedInput::MAX_SIGN
        };
        if self.typed_input.as_ref().is_some_and(is_unfit) {
            return Err(format!(
                "typed_input needs stdin_size, and a sign of at most {} bytes",
                TypedInput::MAX_SIGN
            ));
        }
        if self.queue_key.as_ref().is_some_and(|key| key.len() > Self::MAX_QUEUE_KEY) {
            return Err(format!(
                "queue_key is too long: keep it within {} bytes",
                Self::MAX_QUEUE_KEY
            ));
        }
        if self.pair.as_ref().is_some_and(|name| name.len() > Self::MAX_QUEUE_KEY) {
            return Err(format!("pair is too long: keep it within {} bytes", Self::MAX_QUEUE_KEY));
        }
        if self.pair.is_some()
            && (self.stdin || self.stdin_size.is_some() || self.stdin_end == InputEnd::Stop)
        {
            return Err("a job of a pair reads its partner's output: leave stdin, stdin_size and stdin_end out".into());
        }
        if self.allow.len().max(self.deny.len()) > Self::MAX_CAPABILITIES {
            return Err(format!(
                "allow and deny take at most {} names each: give each capability once",
                Self::MAX_CAPABILITIES
            ));
        }
        match self.allow.iter().find(|name| self.deny.contains(name)) {
            Some(name) => Err(format!("{} is both allowed and denied: keep one", quoted(name))),
            None => Ok(()),
        }
    }
}
