//! What a rule found.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::policy::Level;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Finding {
    pub rule: Cow<'static, str>,
    /// `Deny` or `Warn`.
    pub level: Level,
    /// Such as `spec.ports[1].name`.
    pub path: String,
    #[serde(rename = "message")]
    pub problem: String,
    pub fix: String,
    /// Why a denial was lowered to a warning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub excused: Option<Cow<'static, str>>,
}

/// Why a denial is only a warning.
#[derive(Clone, Copy)]
pub enum Excuse {
    OldFault,
    NotEnforced,
    Alternatives,
    UnknownPolicy,
}

impl Excuse {
    fn text(self) -> &'static str {
        match self {
            Self::OldFault => "not denied: the Service had this fault before",
            Self::NotEnforced => "would be denied in enforce mode",
            Self::Alternatives => "not denied: the files may be alternatives",
            Self::UnknownPolicy => "not denied: the cluster's policy may have some",
        }
    }
}

impl Finding {
    pub fn excuse(&mut self, excuse: Excuse) {
        if self.level == Level::Deny {
            self.level = Level::Warn;
            self.excused = Some(excuse.text().into());
        }
    }

    /// What is wrong, and the fix.
    pub fn explanation(&self) -> String {
        let mut text = self.problem.clone();
        if !self.fix.is_empty() {
            text += if text.ends_with('?') { " Or " } else { "; " };
            text += &self.fix;
        }
        if let Some(reason) = &self.excused {
            text = format!("{text} ({reason})");
        }
        text
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {}: {}", self.rule, self.path, self.explanation())
    }
}

pub fn is_denied(findings: &[Finding]) -> bool {
    findings.iter().any(|finding| finding.level == Level::Deny)
}
