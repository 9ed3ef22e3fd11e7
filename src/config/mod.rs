//! What the operator has configured, and the names of the installation's objects.

pub mod installation;
pub mod settings;
