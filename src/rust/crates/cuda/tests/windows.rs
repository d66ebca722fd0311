//! Finding nvcuda.dll. A process looks for it only once, so each case runs this program again.
//! `tools/test-windows` builds the mock, and the machine must have no real driver.
#![cfg(windows)]

use std::env::{current_exe, temp_dir, var_os};
use std::fs;
use std::path::Path;
use std::process::Command;

/// Runs the calling test, named `test`, in a new process, and returns that process's count of GPUs
/// or its error. `prepare` sets the process up, given a folder that holds the mock driver.
fn report(test: &str, prepare: fn(&mut Command, &Path)) -> String {
    if var_os("MXND_TEST_CHILD").is_some() {
        mxnd_cuda::note_process();
        eprint!("{:?}", mxnd_cuda::count().map_err(|error| error.message));
        std::process::exit(0);
    }
    let folder = temp_dir().join(format!("mxnd {} драйвер {test}", std::process::id()));
    fs::create_dir(&folder).unwrap();
    fs::copy(var_os("MXND_MOCK_DRIVER").unwrap(), folder.join("nvcuda.dll")).unwrap();
    let mut child = Command::new(current_exe().unwrap());
    child.args([test, "--exact", "--ignored", "--nocapture"]).env("MXND_TEST_CHILD", "1");
    // Like a worker of R's on Windows, the child is started afresh. So it may use a GPU although
    // its parent has.
    mxnd_cuda::note_process();
    prepare(&mut child, &folder);
    let output = child.output().unwrap();
    fs::remove_dir_all(folder).unwrap();
    String::from_utf8(output.stderr).unwrap()
}

#[test]
#[ignore = "needs the mock"]
fn a_mock_driver_is_found_on_the_path() {
    let text = report("a_mock_driver_is_found_on_the_path", |child, folder| {
        child.env("PATH", folder);
    });
    assert_eq!(text, "Ok(3)");
}

#[test]
#[ignore = "needs the mock"]
fn a_mock_driver_in_the_working_directory_is_not_run() {
    let text = report("a_mock_driver_in_the_working_directory_is_not_run", |child, folder| {
        child.current_dir(folder).env("PATH", ".");
    });
    assert!(text.contains("the NVIDIA driver, nvcuda.dll, was not found"), "{text}");
}

#[test]
#[ignore = "needs the mock"]
fn a_mock_driver_is_found_in_the_systems_folder() {
    let text = report("a_mock_driver_is_found_in_the_systems_folder", |child, folder| {
        assert!(var_os("WINEPREFIX").is_some(), "only Wine's system folder may be written to");
        fs::copy(folder.join("nvcuda.dll"), INSTALLED).unwrap();
        child.env("PATH", "");
    });
    fs::remove_file(INSTALLED).unwrap();
    assert_eq!(text, "Ok(3)");
}

/// Where NVIDIA's installer puts the driver. The other tests would find a mock here too, so the
/// tests must run one at a time.
const INSTALLED: &str = r"C:\Windows\System32\nvcuda.dll";
