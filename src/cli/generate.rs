//! `twintrack generate`.

use std::io::Write;

use clap::{Command, Subcommand, ValueEnum};
use clap_complete::Shell;
use color_eyre::eyre::Result;
use schemars::schema_for;

use crate::app::output::CommandExit;
use crate::model::Config;
use crate::scenario::{HarnessFile, Manifest, RubricFile};

#[derive(Subcommand)]
pub enum GenerateOptions {
    /// Completions for a shell
    Completions { shell: Shell },
    /// The manual page, with every command
    Man,
    /// The JSON Schema of a TOML file, for editors
    Schema { file: TomlFile },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum TomlFile {
    Scenario,
    Rubric,
    Harness,
    Config,
}

pub(super) fn execute_command(options: &GenerateOptions, mut cli: Command) -> Result<CommandExit> {
    let mut output = Vec::new();
    match options {
        GenerateOptions::Completions { shell } => {
            clap_complete::generate(*shell, &mut cli, "twintrack", &mut output)
        }
        GenerateOptions::Man => write_manual(&cli, &mut output)?,
        GenerateOptions::Schema { file } => {
            let schema = match file {
                TomlFile::Scenario => schema_for!(Manifest),
                TomlFile::Rubric => schema_for!(RubricFile),
                TomlFile::Harness => schema_for!(HarnessFile),
                TomlFile::Config => schema_for!(Config),
            };
            writeln!(output, "{:#}", schema.as_value())?;
        }
    }
    match std::io::stdout().write_all(&output) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(CommandExit::Done),
    }
}

/// Writes one page with a section per command, so that there is only one file to install.
fn write_manual(cli: &Command, output: &mut Vec<u8>) -> Result<()> {
    let page = clap_mangen::Man::new(cli.clone());
    page.render_title(output)?;
    page.render_name_section(output)?;
    page.render_synopsis_section(output)?;
    page.render_options_section(output)?;
    for command in cli
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
    {
        let name = format!("twintrack {}", command.get_name());
        let page = clap_mangen::Man::new(command.clone().bin_name(&name));
        let mut section = Vec::new();
        page.render_synopsis_section(&mut section)?;
        page.render_description_section(&mut section)?;
        page.render_options_section(&mut section)?;
        for subcommand in command.get_subcommands() {
            writeln!(
                section,
                ".TP\n.B {}\n{}",
                subcommand.get_name(),
                subcommand.get_about().unwrap_or(&Default::default())
            )?;
        }
        writeln!(
            output,
            ".SH \"{}\"\n{}",
            name.to_uppercase(),
            String::from_utf8(section)?.replace(".SH ", ".SS ")
        )?;
    }
    Ok(page.render_extra_section(output)?)
}
