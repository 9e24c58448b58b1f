//! Reads flags and environment variables, so that a bad one is named as the operator knows it.

use clap::error::{ContextKind, ContextValue};
use clap::{Command, Parser};

pub fn parse<T: Parser>() -> T {
    let matches = without_blank_variables(T::command()).try_get_matches();
    matches.and_then(|matches| T::from_arg_matches(&matches)).unwrap_or_else(|mut error| {
        let named = match error.get(ContextKind::InvalidArg) {
            Some(ContextValue::String(flag)) => ContextValue::String(with_variable(&T::command(), flag)),
            Some(ContextValue::Strings(flags)) => {
                ContextValue::Strings(flags.iter().map(|flag| with_variable(&T::command(), flag)).collect())
            }
            _ => error.exit(),
        };
        error.insert(ContextKind::InvalidArg, named);
        error.exit()
    })
}

/// Compose files and charts set a variable to nothing when they mean to leave it unset.
fn without_blank_variables(command: Command) -> Command {
    let is_blank = |name: &std::ffi::OsStr| std::env::var(name).is_ok_and(|value| value.trim().is_empty());
    command
        .mut_args(|arg| if arg.get_env().is_some_and(is_blank) { arg.env(None) } else { arg })
        .mut_subcommands(without_blank_variables)
}

/// `--listen <LISTEN>` becomes `SETLINE_LISTEN (--listen)`.
fn with_variable(command: &Command, usage: &str) -> String {
    let flag = usage.split(' ').next().unwrap_or(usage);
    let mut args = command.get_subcommands().flat_map(Command::get_arguments).chain(command.get_arguments());
    let variable = args.find_map(|arg| arg.get_env().filter(|_| arg.get_long() == flag.strip_prefix("--")));
    variable.map_or_else(|| usage.to_owned(), |variable| format!("{} ({flag})", variable.display()))
}
