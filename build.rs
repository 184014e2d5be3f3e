//! Rebuilds when a built-in file changes; Cargo cannot see what `include_dir!` reads.

fn main() {
    for directory in ["assets", "rubrics", "scenarios"] {
        println!("cargo::rerun-if-changed={directory}");
    }
}
