//! The project's workflows.

fn main() {}
