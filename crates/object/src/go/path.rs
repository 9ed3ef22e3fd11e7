//! Slash-separated paths, as in Go's `path` package.

/// Removes `.` and `..` segments and doubled slashes, as Go's `path.Clean` does.
pub fn clean_path(path: &str) -> String {
    let is_absolute = path.starts_with('/');
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." if segments.last().is_some_and(|last| *last != "..") => {
                segments.pop();
            }
            ".." if is_absolute => {}
            _ => segments.push(segment),
        }
    }
    match (is_absolute, segments.join("/")) {
        (true, joined) => format!("/{joined}"),
        (false, joined) if joined.is_empty() => ".".into(),
        (false, joined) => joined,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_cleaned_lexically() {
        for (path, clean) in [
            ("/a/../../b//c/.", "/b/c"),
            ("a/../../b", "../b"),
            ("", "."),
            ("a/..", "."),
            ("/", "/"),
        ] {
            assert_eq!(clean_path(path), clean);
        }
    }
}
