//! Files for a running job, on their way from `A` and `F` frames to its init.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;

use jaild_protocol::units::format_size;
use jaild_protocol::{Refusal, RefusalCode, Update, frame};

use super::client::{Abort, Client};
use super::jail::Init;
use super::spool::{Lease, Spool, new_file};
use crate::settings::Settings;
use jaild::common::error::Context;

pub struct Updates<'a> {
    spool: &'a Spool,
    uid: u32,
    settings: &'a Settings,
    disk: u64,
    current: Option<Current<'a>>,
    /// What updates may have put in the jail, which no job's cgroup is charged for.
    placed: (u64, Lease<'a>),
}

struct Current<'a> {
    /// The bytes yet to come. Those of a refused update are read and dropped.
    missing: u64,
    upload: Result<Upload<'a>, Refusal>,
    is_with_init: bool,
}

struct Upload<'a> {
    update: Update,
    bytes: File,
    lease: Lease<'a>,
}

impl<'a> Updates<'a> {
    pub fn new(spool: &'a Spool, uid: u32, settings: &'a Settings, disk: u64) -> Self {
        Self { spool, uid, settings, disk, current: None, placed: (0, spool.charge(uid, 0)) }
    }

    /// Takes an `A` frame.
    pub fn begin(&mut self, payload: &[u8]) -> Result<(), Abort> {
        if self.current.is_some() {
            let message =
                "an A frame came before the last one's files: send those in F frames first";
            return Err(Abort::malformed(message.into()));
        }
        let update = Update::parse(payload).map_err(Abort::Protocol)?;
        let (missing, upload) = (update.size(), self.make_room(update, payload.len() as u64));
        self.current = Some(Current { missing, upload, is_with_init: false });
        Ok(())
    }

    fn make_room(&self, update: Update, listing: u64) -> Result<Upload<'a>, Refusal> {
        update.check()?;
        if update.size() > self.settings.max_upload {
            let most = format_size(self.settings.max_upload);
            let message = format!("this host takes at most {most} of files at once: send less");
            return Err(Refusal::new(RefusalCode::TooLarge, message));
        }
        let mut lease = self.spool.charge(self.uid, 0);
        lease.check(listing + update.size(), self.settings.spool)?;
        lease.grow(listing, self.settings.spool)?;
        Ok(Upload { update, bytes: new_file()?, lease })
    }

    pub fn expects(&self, bytes: usize) -> bool {
        self.current.as_ref().is_some_and(|current| bytes as u64 <= current.missing)
    }

    /// Takes an `F` frame that is expected.
    pub fn store(&mut self, bytes: &[u8]) {
        let Some(current) = &mut self.current else { return };
        current.missing -= bytes.len() as u64;
        let Ok(upload) = &mut current.upload else { return };
        let stored = (upload.lease.grow(bytes.len() as u64, self.settings.spool))
            .and_then(|()| Ok(upload.bytes.write_all(bytes).context("store the job's files")?));
        if let Err(refusal) = stored {
            current.upload = Err(refusal);
        }
    }

    /// An update has arrived, and has no answer yet.
    pub fn is_whole(&self) -> bool {
        self.current.as_ref().is_some_and(|current| current.missing == 0)
    }

    /// Hands a whole update to init, or refuses it. Answers must not pile up, so it may wait for the client.
    pub fn forward(&mut self, init: &Init, client: &mut Client) -> Result<(), Abort> {
        let is_due = self.is_whole() && client.has_room();
        let Some(current) = self.current.as_mut().filter(|it| is_due && !it.is_with_init) else {
            return Ok(());
        };
        let Upload { update, bytes, .. } = match &mut current.upload {
            Ok(upload) => upload,
            Err(refusal) => {
                let refusal = refusal.clone();
                return self.answer(Err(refusal), client);
            }
        };
        let pages = update.entries() as u64 * rustix::param::page_size() as u64;
        let placed = (self.placed.0 + update.size() + pages).min(self.disk);
        self.placed = (placed, self.spool.charge(self.uid, placed));
        current.is_with_init = true;
        Ok(init.update(update.files.drain(..).map(Into::into).collect(), bytes.as_fd())?)
    }

    /// What was overwritten, deleted or refused is no longer in the jail.
    pub fn note_disk_use(&mut self, used: u64) {
        let placed = self.placed.0.min(used);
        self.placed = (placed, self.spool.charge(self.uid, placed));
    }

    pub fn answer(&mut self, done: Result<(), Refusal>, client: &mut Client) -> Result<(), Abort> {
        self.current = None;
        match done {
            Ok(()) => client.send(frame::UPDATE, b"{}"),
            Err(refusal) => client.send_json(frame::UPDATE, &refusal),
        }
    }
}
