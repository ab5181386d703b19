use std::path::{Path, PathBuf};
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// With `UPDATE=1`, rewrites the file instead.
pub fn assert_file_is_current(path: &str, expected: &str) {
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(project(path), expected).unwrap();
    }
    assert!(
        std::fs::read_to_string(project(path)).unwrap() == expected,
        "{path} is out of date; run `UPDATE=1 cargo test`"
    );
}
