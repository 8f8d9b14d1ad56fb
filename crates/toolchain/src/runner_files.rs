//! The sources of the shipped frameworks' runners.

use jaild_protocol::text::quoted;
use serde::Deserialize;

macro_rules! shipped {
    ($($name:literal),*) => {
        &[$(RunnerFile {
            name: $name,
            text: include_str!(concat!("../../../profiles/frameworks/runners/", $name)),
        }),*]
    };
}

const SHIPPED: &[RunnerFile] = shipped!(
    "Events.java",
    "JUnit4.java",
    "JUnit5.java",
    "build.sh",
    "catch2.cpp",
    "catch2.sh",
    "events.hpp",
    "googletest.cpp",
    "jest.cjs",
    "testthat.R"
);

#[derive(Debug, Clone, Copy)]
pub struct RunnerFile {
    pub name: &'static str,
    pub text: &'static str,
}

impl<'de> Deserialize<'de> for RunnerFile {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        SHIPPED.iter().find(|file| file.name == name).copied().ok_or_else(|| {
            let name = quoted(&name);
            serde::de::Error::custom(format!("{name} is not built in: put its text under `files`"))
        })
    }
}
