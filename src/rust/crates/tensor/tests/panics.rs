//! Each case runs in a process of its own, which is this program again.

use std::panic::catch_unwind;
use std::process::Command;

struct FailsToDrop;

impl Drop for FailsToDrop {
    fn drop(&mut self) {
        panic!("the destructor's message");
    }
}

extern "C" fn callback() {
    panic!("the callback's message");
}

/// Whether a process survived `work`, and what it printed. `test` is the name of the calling test.
fn outcome(test: &str, work: fn()) -> (bool, String) {
    if std::env::var_os("MXND_TEST_CHILD").is_some() {
        mxnd_tensor::panics::show_only_before_abort();
        let _ = catch_unwind(work);
        std::process::exit(0);
    }
    let run = Command::new(std::env::current_exe().unwrap())
        .args([test, "--exact", "--nocapture"])
        .current_dir(env!("CARGO_TARGET_TMPDIR"))
        .env("MXND_TEST_CHILD", "1")
        .env_remove("MXND_PANICS")
        .output()
        .unwrap();
    (run.status.success(), String::from_utf8_lossy(&run.stderr).into())
}

#[test]
fn a_caught_panic_is_silent() {
    assert_eq!(outcome("a_caught_panic_is_silent", || panic!("caught")), (true, String::new()));
}

#[test]
fn a_panic_in_a_callback_is_shown() {
    let (survived, text) = outcome("a_panic_in_a_callback_is_shown", || callback());
    assert!(!survived);
    assert!(text.contains("panics.rs:15:5:\nthe callback's message"), "{text}");
}

#[test]
fn both_panics_of_a_failed_cleanup_are_shown() {
    let (survived, text) = outcome("both_panics_of_a_failed_cleanup_are_shown", || {
        let _guard = FailsToDrop;
        panic!("the first message");
    });
    assert!(!survived);
    assert!(text.contains("the first message") && text.contains("destructor's message"), "{text}");
}
