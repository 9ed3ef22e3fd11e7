//! Switches that also take a value, as those of Go programs do.

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction};

pub trait GoStyleSwitch {
    /// Accepts `--flag=true` and `--flag=false` beside `--flag`, as Kyverno's arguments have them.
    fn go_style_switch(self) -> Self;
}

impl GoStyleSwitch for Arg {
    fn go_style_switch(self) -> Self {
        self.action(ArgAction::Set)
            .num_args(0..=1)
            .require_equals(true)
            .default_value("false")
            .default_missing_value("true")
            .hide_default_value(true)
            .value_name("BOOL")
            .value_parser(BoolishValueParser::new())
    }
}
