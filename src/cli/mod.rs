//! Flags, printing, progress bars and exit codes. The work itself is the library's.

mod build;
mod clusters;
mod design;
mod export;
mod get;
mod inspect;
mod job_flags;
mod load;
mod log;
mod manuals;
mod metrics;
mod plan;
mod range_tasks;
mod reading;
mod registry;
mod report;
mod run;
mod shard;
mod status;
mod terminal;
mod upload;
mod verify;
mod words;

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use clap::{Parser, Subcommand};
use hfilegen::storage::{Access, Keytab, Storage};
use hfilegen::{Fault, Progress};

use self::log::Log;
use self::report::{Ending, Report};
use self::terminal::Terminal;

const EXIT_CODES: &str = "Exit codes: 0 done; 1 the data is at fault; 2 the command or job file is at fault; \
    3 the environment failed, and a retry may work.";

/// Turns Parquet and ORC exports into HBase HFiles for bulk loading, with no JVM.
#[derive(Parser)]
#[command(version, after_help = EXIT_CODES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one line of JSON
    #[arg(long, global = true, help_heading = "General")]
    json: bool,
    /// Write progress, warnings and errors as lines of JSON
    #[arg(long, global = true, help_heading = "General")]
    json_logs: bool,
    /// Write the outcome and each stage's time, rows and bytes to this Prometheus textfile
    #[arg(long, global = true, value_name = "FILE", help_heading = "General")]
    metrics: Option<PathBuf>,
    /// Show no progress
    #[arg(long, short, global = true, help_heading = "General")]
    quiet: bool,
    /// Also show what the HDFS and ZooKeeper libraries report
    #[arg(long, short, global = true, help_heading = "General")]
    verbose: bool,
    /// The directory with core-site.xml and hdfs-site.xml [default: $HADOOP_CONF_DIR]
    #[arg(long, global = true, value_name = "DIR", help_heading = "General")]
    hadoop_conf: Option<PathBuf>,
    /// Log in to Kerberos with this keytab, not with the ticket cache
    #[arg(long, global = true, value_name = "FILE", requires = "principal", help_heading = "General")]
    keytab: Option<String>,
    /// The principal in the keytab
    #[arg(long, global = true, value_name = "NAME", requires = "keytab", help_heading = "General")]
    principal: Option<String>,
    /// Let the owner's group read and write what is created, which is private otherwise
    #[arg(long, global = true, help_heading = "General")]
    group_access: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Check, build, upload, load and verify a date or a range of them, going on where it stopped
    Run(Box<run::RunFlags>),
    /// Show which dates are verified on which clusters, and what to run next
    Status(status::StatusFlags),
    /// Write a first job file from an export's schema
    Init(design::InitFlags),
    /// Show keys, cells, rows per region and sizes, and check the key's design, without writing anything
    Plan(plan::PlanFlags),
    /// Turn an export into sorted HFiles, one for each region and family, and a manifest
    Build(build::BuildFlags),
    /// Build, check, verify or export in independent tasks, on many machines
    #[command(subcommand)]
    Shard(shard::ShardCommand),
    /// Copy a build to HDFS, ready for HBase's completebulkload
    Upload(upload::UploadFlags),
    /// Check a build against the live tables, then load it, with no JVM
    Load(load::LoadFlags),
    /// Prove that a build, or the tables on each cluster, hold every row of the source
    Verify(verify::VerifyFlags),
    /// Write an export or a build by Puts: for small loads, and where HDFS is closed
    Put(load::PutFlags),
    /// Read rows from every cluster, and say whether they agree
    Get(get::GetFlags),
    /// Write a table, or a part of it, as Parquet
    Export(Box<export::ExportFlags>),
    /// Print split points for a new table
    Splits(design::SplitsFlags),
    /// Print the rowkey for given values
    Key(design::KeyFlags),
    /// Show what is in HFiles, or check them
    Inspect(inspect::InspectFlags),
    /// List the partitions of a key registry, or drop some
    Registry(registry::RegistryFlags),
    /// Print a shell's completion script
    Completions(manuals::CompletionsFlags),
    /// Write the man pages into a directory
    Man(manuals::ManFlags),
}

/// What every command is given.
struct Context {
    storage: Storage,
    terminal: Terminal,
    ending: Ending,
}

/// Runs no library's exit handlers. Kerberos' destroys its locks, and aborts if an HDFS thread is just logging in.
pub fn exit(code: u8) -> ! {
    let _ = std::io::stdout().flush();
    signal_hook::low_level::exit(code.into())
}

/// Gives the exit code.
pub fn main() -> u8 {
    let started = Instant::now();
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(mistake) if mistake.use_stderr() && std::env::args_os().any(|word| word == "--json") => {
            let message = mistake.to_string();
            let report = Report::failure(Fault::Usage, message.trim_start_matches("error: ").trim_end().into());
            return Ending { as_json: true, log: Log::Text, metrics: None, started }.publish(report, &[]);
        }
        Err(mistake) => mistake.exit(),
    };
    let access = if cli.group_access { Access::Group } else { Access::Owner };
    let keytab = cli.keytab.zip(cli.principal).map(|(file, principal)| Keytab { file, principal });
    let log = if cli.json_logs { Log::Json } else { Log::Text };
    if cli.verbose {
        log.show_libraries();
    }
    let prints_own_json = matches!(&cli.command, Command::Inspect(flags) if flags.cells);
    let context = Context {
        storage: Storage::new(cli.hadoop_conf, access, keytab),
        terminal: Terminal::new(cli.quiet, log),
        ending: Ending { as_json: cli.json && !prints_own_json, log, metrics: cli.metrics, started },
    };
    let outcome = match cli.command {
        Command::Run(flags) => flags.run(&context),
        Command::Status(flags) => flags.run(&context),
        Command::Shard(command) => command.run(&context),
        Command::Init(flags) => flags.run(&context),
        Command::Plan(flags) => flags.run(&context),
        Command::Build(flags) => flags.run(&context),
        Command::Upload(flags) => flags.run(&context),
        Command::Load(flags) => flags.run(&context),
        Command::Verify(flags) => flags.run(&context),
        Command::Put(flags) => flags.run(&context),
        Command::Get(flags) => flags.run(&context),
        Command::Export(flags) => flags.run(&context),
        Command::Registry(flags) => flags.run(),
        Command::Completions(flags) => flags.run(),
        Command::Man(flags) => flags.run(),
        Command::Splits(flags) => flags.run(&context),
        Command::Key(flags) => flags.run(&context),
        Command::Inspect(flags) => flags.run(&context, cli.json),
    };
    // An error comes from the work itself. A report of failure may come from judging what a whole stage has found.
    if outcome.is_err() {
        context.terminal.fail_stage();
    }
    let report = outcome.unwrap_or_else(Report::from);
    let stages = context.terminal.finish(report.failure.is_some());
    context.ending.publish(report, &stages)
}
