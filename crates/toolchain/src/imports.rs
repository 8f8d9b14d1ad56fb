//! A course's rules on what Python sources may import. They guide students, and are no fence.

use jaild_protocol::client::{Connection, Input, Request};
use jaild_protocol::text::{excerpt, quoted};
use jaild_protocol::{Refusal, RefusalCode, Verdict};

use crate::source::{extension, normalise, split_extension};
use crate::{Language, SourceFile, notebook, sibling_job};

const LISTER: &str = include_str!("imports/jaild_imports.py");
const MAX_SHOWN: usize = 10;
const NAMED_LISTS: [(&str, &str); 2] = [
    (
        "network",
        "socket _socket ssl _ssl socketserver http urllib.request urllib.robotparser ftplib \
         imaplib nntplib poplib smtplib telnetlib xmlrpc wsgiref webbrowser requests urllib3 \
         httpx aiohttp",
    ),
    (
        "process",
        "subprocess _posixsubprocess multiprocessing _multiprocessing pty asyncio.subprocess \
         concurrent.futures.process concurrent.futures.ProcessPoolExecutor",
    ),
];

/// A name covers its submodules. `forbid` overrides `allow`.
#[derive(Debug, Clone, Default)]
pub struct ImportRules {
    forbid: Vec<String>,
    allow: Option<Vec<String>>,
}

/// One line of the import lister's report.
pub struct Finding {
    pub file: String,
    /// In a notebook's script, `line` counts from the start of this cell.
    pub cell: Option<usize>,
    pub line: usize,
    pub kind: String,
    pub text: String,
}

impl ImportRules {
    /// `network` and `process` stand for ready lists.
    pub fn new(forbid: &[String], allow: Option<&[String]>) -> Result<Self, String> {
        Ok(Self { forbid: modules(forbid)?, allow: allow.map(modules).transpose()? })
    }

    /// Why these sources, whose first is the entry point, may not run. The parser runs in a jail
    /// with the profile of `run`. Sources with a syntax error pass: the run explains that.
    /// A notebook that needs IPython is a refusal where that is missing, even without rules.
    pub fn check(
        &self,
        connection: &mut Connection,
        language: &Language,
        sources: &[SourceFile],
        run: &Request,
    ) -> Result<Option<String>, Refusal> {
        let has_notebook = sources.iter().any(|file| notebook::is_script(&file.bytes));
        if self.is_empty() && !has_notebook || !Self::apply_to(language) {
            return Ok(None);
        }
        let mut parse = |sources| findings(connection, language, sources, run, false);
        let why = match parse(sources)? {
            Ok(found) => {
                let lack = found.iter().find(|it| it.kind == "no-ipython");
                return lack
                    .map_or_else(|| Ok(self.complaint(&found)), |it| Err(no_ipython(&it.text)));
            }
            Err(_) if self.is_empty() => return Ok(None),
            Err(why) => why,
        };
        // The sources are at fault only if the parser works without them.
        if let Err(why) = parse(&[])? {
            return Err(Refusal::host(format!("Python can't check imports on this host. {why}")));
        }
        Ok(Some(format!(
            "The program's imports could not be checked, because its source is too large or too \
             deeply nested for Python's parser. {why}"
        )))
    }

    pub(crate) fn apply_to(language: &Language) -> bool {
        language.is_source("main.py")
    }

    pub fn is_empty(&self) -> bool {
        self.forbid.is_empty() && self.allow.is_none()
    }

    pub fn forbids(&self, module: &str) -> Option<&str> {
        self.forbid.iter().map(String::as_str).find(|rule| covers(rule, module))
    }

    pub fn complaint(&self, found: &[Finding]) -> Option<String> {
        let allows = |module: &str| {
            let listed = |allow: &Vec<String>| allow.iter().any(|rule| covers(rule, module));
            covers("__future__", module) || self.allow.as_ref().is_none_or(listed)
        };
        let broken = found.iter().filter(|it| it.kind == "import").filter_map(|it| {
            let unlisted = (!allows(&it.text)).then_some(it.text.as_str());
            let module = excerpt(self.forbids(&it.text).or(unlisted)?, 100);
            let place = match it.cell {
                Some(cell) => {
                    format!("{}.ipynb, cell {cell}", excerpt(split_extension(&it.file).0, 100))
                }
                None => excerpt(&it.file, 100),
            };
            Some(format!("{module} ({place}, line {})", it.line))
        });
        let mut broken: Vec<_> = broken.collect();
        broken.dedup();
        if broken.len() > MAX_SHOWN {
            let more = format!("and {} more", broken.len() - MAX_SHOWN);
            broken.splice(MAX_SHOWN.., [more]);
        }
        let allowed = match self.allow.as_deref() {
            None => String::new(),
            Some([]) => " It may import only its own files.".into(),
            Some(allow) => format!(" It may import {}.", excerpt(&allow.join(", "), 400)),
        };
        (!broken.is_empty()).then(|| {
            format!("The program imports what is not allowed: {}.{allowed}", broken.join(", "))
        })
    }
}

fn no_ipython(cause: &str) -> Refusal {
    let message = format!(
        "this notebook needs IPython, which does not start in the jail ({}): install it with \
         `sudo apt-get install python3-ipython`, or add it to the profile or image",
        excerpt(cause, 200)
    );
    Refusal::new(RefusalCode::ToolchainMissing, message)
}

/// Lists the imports of `sources`. The inner error explains why the parser failed.
pub fn findings(
    connection: &mut Connection,
    python: &Language,
    sources: &[SourceFile],
    run: &Request,
    are_helpers: bool,
) -> Result<Result<Vec<Finding>, String>, Refusal> {
    let is_code = |(at, file): &(usize, &SourceFile)| *at == 0 || extension(&file.name) == "py";
    let (mut input, mut names) = (Vec::new(), Vec::new());
    let mut seen = std::collections::HashSet::new();
    for (_, file) in sources.iter().enumerate().filter(is_code) {
        let text = normalise(&file.bytes, python.definition());
        // Send the file under the name that `import` would find, unless another file took that name.
        let lower = format!("{}.py", split_extension(&file.name).0);
        let name = if seen.insert(lower.clone()) { lower } else { format!("{}/", names.len()) };
        input.extend(format!("{name}\0{}\0", text.len()).bytes().chain(text));
        names.push(&file.name);
    }
    let mut request = Request::new(sibling_job(&run.job));
    request.job.argv.extend(are_helpers.then(|| "helpers".into()));
    (request.input, request.cancel) = (Input::Bytes(&input), run.cancel);
    let lister = [("jaild_imports.py", LISTER), ("jaild_notebook.py", notebook::RUNNER)];
    let lister = lister.map(|(name, text)| SourceFile::new(name, text.as_bytes())).into();
    let parsed = python.program(connection, lister)?.capture(connection, &request)?;
    match parsed.outcome.verdict {
        Verdict::Ok if parsed.outcome.stdout.truncated => {
            return Ok(Err("It has too many imports.".into()));
        }
        Verdict::Ok => {}
        // The run that follows is cancelled too, and says so.
        Verdict::Cancelled if run.cancel.is_some_and(|cancel| cancel.is_cancelled()) => {
            return Ok(Ok(Vec::new()));
        }
        Verdict::Cancelled => return Err(Refusal::host("the check of imports was cancelled")),
        _ => return Ok(Err(parsed.outcome.message)),
    }
    let read = |row: &str| {
        let mut cells = row.splitn(5, '\t');
        Some(Finding {
            file: names.get(cells.next()?.parse::<usize>().ok()?)?.to_string(),
            cell: cells.next()?.parse().ok().filter(|cell| *cell > 0),
            line: cells.next()?.parse().ok()?,
            kind: cells.next()?.into(),
            text: cells.next()?.into(),
        })
    };
    let found: Option<_> = String::from_utf8_lossy(&parsed.stdout).lines().map(read).collect();
    Ok(found.ok_or_else(|| "Its report could not be read.".into()))
}

pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_numeric())
        && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

fn modules(names: &[String]) -> Result<Vec<String>, String> {
    let mut modules = Vec::new();
    for name in names.iter().map(|name| name.trim()) {
        if let Some((_, list)) = NAMED_LISTS.iter().find(|it| it.0.eq_ignore_ascii_case(name)) {
            modules.extend(list.split(' ').map(String::from));
        } else if name.split('.').all(is_identifier) && extension(name) != "py" {
            modules.push(name.into());
        } else {
            return Err(format!(
                "{} is not a module's name: write it as after `import`, such as os.path, or name \
                 the list `network` or `process`",
                quoted(name)
            ));
        }
    }
    Ok(modules)
}

fn covers(rule: &str, module: &str) -> bool {
    module.split_at_checked(rule.len()).is_some_and(|(start, rest)| {
        start.eq_ignore_ascii_case(rule) && (rest.is_empty() || rest.starts_with('.'))
    })
}
