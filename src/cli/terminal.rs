//! Progress on standard error: a bar on a terminal, lines otherwise. Also catches signals.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hfilegen::size::Size;
use hfilegen::{Error, Progress, Unit};
use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};
use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use super::log::Log;
use super::report::{Ending, Report};

const LOG_EVERY: Duration = Duration::from_secs(10);

struct Stage {
    name: String,
    unit: Unit,
    /// Where it is hidden, it still keeps the rate.
    bar: ProgressBar,
    logged: Instant,
}

/// Of all stages with one name.
#[derive(Clone)]
pub struct StageTotal {
    pub name: String,
    pub unit: Unit,
    pub amount: u64,
    pub seconds: f64,
}

#[derive(Default)]
struct Stages {
    current: Option<Stage>,
    ended: Vec<StageTotal>,
}

pub struct Terminal {
    is_quiet: bool,
    log: Log,
    stages: Mutex<Stages>,
    is_interrupted: Arc<AtomicBool>,
}

fn amount(number: u64, unit: Unit) -> String {
    match unit {
        Unit::Rows => format!("{} rows", HumanCount(number)),
        Unit::Bytes => Size(number).to_string(),
    }
}

fn status(done: u64, total: u64, per_second: f64, unit: Unit) -> String {
    if total == 0 {
        return format!("{}, {}/s", amount(done, unit), amount(per_second as u64, unit));
    }
    let left = Duration::try_from_secs_f64(total.saturating_sub(done) as f64 / per_second);
    let left = left.map_or(String::new(), |left| format!(", {} left", HumanDuration(left)));
    format!(
        "{}% of {}, {}/s{left}",
        (100 * done / total).min(100),
        amount(total, unit),
        amount(per_second as u64, unit)
    )
}

/// Whether the process was started with the signal ignored, as by `nohup`. If Linux does not say, it may have been.
fn may_be_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_none_or(|mask| mask >> (signal - 1) & 1 == 1)
}

impl Terminal {
    pub fn new(is_quiet: bool, log: Log) -> Self {
        let is_interrupted = Arc::new(AtomicBool::new(false));
        // Without a handler the work only ends less tidily, so a failure to set one is no reason to stop.
        for signal in [SIGINT, SIGTERM] {
            // The first signal asks for a clean stop, and the second does not wait for it.
            let _ = signal_hook::flag::register_conditional_default(signal, is_interrupted.clone());
            let _ = signal_hook::flag::register(signal, is_interrupted.clone());
        }
        // A closed terminal may send this one twice, so a second is no call to hurry.
        if !may_be_ignored(SIGHUP) {
            let _ = signal_hook::flag::register(SIGHUP, is_interrupted.clone());
        }
        // A write past `ulimit -f` then fails as on a full disk.
        let _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
        Self { is_quiet, log, stages: Mutex::default(), is_interrupted }
    }

    /// Ends the process if it is still there so long after a signal.
    pub fn stop_within(&self, limit: Duration, ending: Ending) {
        let is_interrupted = self.is_interrupted.clone();
        std::thread::spawn(move || {
            while !is_interrupted.load(Relaxed) {
                std::thread::sleep(Duration::from_millis(200));
            }
            std::thread::sleep(limit);
            super::exit(ending.publish(Report::from(anyhow::Error::from(Error::Interrupted)), &[]));
        });
    }

    fn stages(&self) -> MutexGuard<'_, Stages> {
        self.stages.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn log_stage(&self, Stage { name, unit, bar, .. }: &Stage, done: u64, state: &str, text: String) {
        let unit = if *unit == Unit::Rows { "rows" } else { "bytes" };
        let fields = json!({
            "stage": name, "state": state, "unit": unit,
            "done": done, "total": bar.length(), "seconds": bar.elapsed().as_secs_f64(),
        });
        if !self.is_quiet {
            self.log.line("info", &format!("{name}: {text}"), fields);
        }
    }

    /// Ends the last stage, and gives all. A command may fail after its last stage has gone through everything.
    pub fn finish(&self, has_failed: bool) -> Vec<StageTotal> {
        let is_cut_short = |stage: &Stage| Some(stage.bar.position()) < stage.bar.length();
        let has_failed = has_failed && self.stages().current.as_ref().is_some_and(is_cut_short);
        self.end_stage(!has_failed);
        self.stages().ended.clone()
    }

    fn end_stage(&self, is_done: bool) {
        let Stages { current, ended } = &mut *self.stages();
        if let Some(stage) = current.take() {
            let done = stage.bar.position();
            let (seconds, unit) = (stage.bar.elapsed().as_secs_f64(), stage.unit);
            stage.bar.finish_and_clear();
            let (state, before) = if is_done { ("done", "") } else { ("failed", "failed after ") };
            self.log_stage(&stage, done, state, format!("{before}{} in {seconds:.1} s", amount(done, unit)));
            match ended.iter_mut().find(|total| total.name == stage.name) {
                Some(total) => (total.amount, total.seconds) = (total.amount + done, total.seconds + seconds),
                None => ended.push(StageTotal { name: stage.name, unit, amount: done, seconds }),
            }
        }
    }
}

impl Progress for Terminal {
    fn begin(&self, name: &str, total: u64, unit: Unit) {
        self.end_stage(true);
        let show_status = move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            let _ = out.write_str(&status(state.pos(), total, state.per_sec(), unit));
        };
        let style = ProgressStyle::with_template("{prefix:>9} {bar:24} {status}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let is_shown = !self.is_quiet && self.log == Log::Text;
        let target = if is_shown { ProgressDrawTarget::stderr_with_hz(5) } else { ProgressDrawTarget::hidden() };
        let bar = ProgressBar::with_draw_target(Some(total), target);
        let bar = bar.with_style(style.with_key("status", show_status)).with_prefix(name.to_owned());
        self.stages().current = Some(Stage { name: name.into(), unit, bar, logged: Instant::now() });
    }

    fn advance(&self, done: u64) {
        let Some(stage) = &mut self.stages().current else { return };
        stage.bar.inc(done);
        if stage.bar.is_hidden() && stage.logged.elapsed() >= LOG_EVERY {
            stage.logged = Instant::now();
            let done = stage.bar.position();
            self.log_stage(
                stage,
                done,
                "running",
                status(done, stage.bar.length().unwrap_or(0), stage.bar.per_sec(), stage.unit),
            );
        }
    }

    fn fail_stage(&self) {
        self.end_stage(false);
    }

    fn warn(&self, message: &str) {
        let print = || self.log.line("warning", message, json!({}));
        self.stages().current.as_ref().map_or_else(print, |stage| stage.bar.suspend(print));
    }

    fn is_interrupted(&self) -> bool {
        self.is_interrupted.load(Relaxed)
    }
}
