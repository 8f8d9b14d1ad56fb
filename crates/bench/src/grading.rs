//! `jailctl grade` on classes of several kinds, beside the same runs with no sandbox.

pub mod class;
pub mod kinds;

use clap::ValueEnum;

use self::class::{Class, Turn};
use self::kinds::Kind;
use crate::daemon::Daemon;
use crate::error::Result;
use crate::machine::{CpuSnapshot, Machine, cpu_cell, tree_cpu};
use crate::options::Options;
use crate::summary::{Bound::AtMost, Summary};
use crate::table::{Table, megabytes, milliseconds};

const CASES: usize = 10;
const GROWTH: usize = 10;
const GROWTH_STUDENTS: usize = 400;
const BARE: &str = "no sandbox";
const JAILED: &str = "`jailctl grade`";

pub fn measure(options: &Options, summary: &mut Summary) -> Result<Table> {
    let header = &[
        "class",
        "submissions",
        "run by",
        "time",
        "until all that end are marked",
        "the machine's CPU a case",
        "of that, in these processes",
        "jailctl's peak RSS",
    ];
    let mut table = Table::new(format!("Grading classes, with {CASES} cases each"), header);
    let kinds = if options.only.is_empty() { Kind::value_variants() } else { &options.only };
    for &kind in kinds {
        compare(kind, options, &mut table, summary)?;
    }
    Ok(table)
}

fn compare(kind: Kind, options: &Options, table: &mut Table, summary: &mut Summary) -> Result<()> {
    let (course, daemon) = (kind.course(), Daemon::start(options)?);
    let slots = daemon.engine.connect()?.status()?.load.slots;
    course.cache.map_or(Ok(()), |language| daemon.build_caches(language))?;
    let students = options.students.map_or(course.students, Into::into);
    let class = Class::new(&course, students, CASES)?;
    // One plain run brings the toolchain into the page cache for both.
    class.run_bare(&class.submissions[..1], 1)?;
    let machine = Machine::at_rest()?;
    let [mut bare, mut jailed, mut ordinary] = [(); 3].map(|()| Total::new(&machine));
    for part in class.submissions.chunks(students.div_ceil(options.rounds.get())) {
        bare.add(part.len(), || class.run_bare(part, slots))?;
        jailed.add(part.len(), || class.grade(daemon.jailctl(), part))?;
        if course.has_endless {
            let part = Vec::from_iter(part.iter().filter(|it| it.ends).cloned());
            ordinary.add(part.len(), || class.grade(daemon.jailctl(), &part))?;
        }
    }
    table.row(bare.cells(course.name, BARE));
    table.row(jailed.cells(course.name, JAILED));
    let (work, ratio, unit) = if course.has_endless {
        table.row(ordinary.cells("the same without those", JAILED));
        let ratio = jailed.sum.until_ordinary / ordinary.sum.until_ordinary;
        (format!("the others' marks in {}", course.name), ratio, " × the class without those")
    } else {
        (format!("grading {}", course.name), jailed.sum.took / bare.sum.took, " × no sandbox")
    };
    summary.judge(&work, Some(ratio), AtMost(course.target), unit);
    Ok(())
}

/// The sums over one contender's turns. Times are in seconds.
struct Total<'a> {
    machine: &'a Machine,
    students: usize,
    sum: Turn,
    machine_cpu: Option<f64>,
    own_cpu: f64,
}

impl<'a> Total<'a> {
    fn new(machine: &'a Machine) -> Self {
        Self { machine, students: 0, sum: Turn::default(), machine_cpu: Some(0.0), own_cpu: 0.0 }
    }

    fn add(&mut self, students: usize, run: impl FnOnce() -> Result<Turn>) -> Result<()> {
        let (start, own) = (CpuSnapshot::now()?, tree_cpu(std::process::id()));
        let turn = run()?;
        let used = self.machine.used_since(&start)?;
        self.machine_cpu = self.machine_cpu.zip(used).map(|(sum, used)| sum + used);
        self.own_cpu += tree_cpu(std::process::id()) - own;
        self.students += students;
        self.sum.took += turn.took;
        self.sum.until_ordinary += turn.until_ordinary;
        self.sum.peak = self.sum.peak.max(turn.peak);
        Ok(())
    }

    fn cells(&self, class: &str, runner: &str) -> [String; 8] {
        let each = |seconds: f64| seconds * 1000.0 / (self.students * CASES) as f64;
        [
            class.into(),
            self.students.to_string(),
            runner.into(),
            format!("{:.2} s", self.sum.took),
            format!("{:.2} s", self.sum.until_ordinary),
            cpu_cell(self.machine_cpu.map(each)),
            milliseconds(each(self.own_cpu)),
            if runner == BARE { String::new() } else { megabytes(self.sum.peak) },
        ]
    }
}

/// How jailctl's time and memory grow with the class.
pub fn growth(options: &Options, summary: &mut Summary) -> Result<Table> {
    let students = options.students.map_or(GROWTH_STUDENTS, Into::into);
    let (daemon, cases) = (Daemon::start(options)?, options.growth_cases.get());
    let header = &["submissions", "cases each", "time", "jailctl's peak RSS"];
    let mut table = Table::new("Grading larger classes of Python submissions", header);
    let course = Kind::Python.course();
    let class = Class::new(&course, students * GROWTH, cases)?;
    let (mut each, mut most) = (Vec::new(), 0.0_f64);
    // The small class goes before and after the large one, so that a drift in speed cancels out.
    for count in [students, students * GROWTH, students] {
        let Turn { took, peak, .. } = class.grade(daemon.jailctl(), &class.submissions[..count])?;
        table.row([count.to_string(), cases.to_string(), format!("{took:.1} s"), megabytes(peak)]);
        each.push(took / count as f64);
        most = most.max(peak);
    }
    let growth = each[1] * 2.0 / (each[0] + each[2]);
    let work = "time a submission, in a class ten times as large";
    summary.judge(work, Some(growth), AtMost(1.25), " ×");
    let work = "jailctl's peak RSS while grading";
    summary.judge(work, Some(most / f64::from(1 << 20)), AtMost(100.0), " MB");
    Ok(table)
}
