//! Tests of the file handling that differs between systems. The R suite tests the formats
//! themselves.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use mxnd_exchange::files::{load, save};
use mxnd_runtime::{Array, Device, Placement};
use mxnd_tensor::{DType, Kind, Order, Result};

const LEN: usize = 5000;

/// An empty folder for one test.
fn folder(name: &str) -> PathBuf {
    let folder = std::env::temp_dir().join(format!("mxnd {} {name}", std::process::id()));
    fs::create_dir(&folder).unwrap();
    folder
}

fn write(path: &Path, value: u8) -> Result<()> {
    let array = Array::filled(&[LEN], DType::U8, |bytes: &mut [u8]| {
        bytes.fill(value);
        Ok(())
    })?;
    write_array(path, array)
}

fn write_array(path: &Path, array: Array) -> Result<()> {
    save(path, &[array], &[], &[])
}

fn read(path: &Path, map: bool) -> Array {
    load(path, Placement::Pinned(Device::Cpu), map).unwrap().arrays.remove(0).unwrap()
}

fn values(array: &Array) -> Result<Vec<u8>> {
    let mut values = Vec::new();
    array.stream(Order::Column, &mut |bytes| {
        values.extend_from_slice(bytes);
        Ok(())
    })?;
    Ok(values)
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn paths_may_have_spaces_and_other_alphabets() {
    let folder = folder("Données του 研究");
    for extension in ["npy", "npz", "params", "safetensors"] {
        let name = format!("мои веса 🙂.{extension}");
        let path = folder.join(&name);
        write(&path, 7).unwrap();
        assert_eq!(names(&folder), [name]);
        for map in [false, true] {
            assert_eq!(values(&read(&path, map)).unwrap(), [7; LEN]);
        }
        fs::remove_file(path).unwrap();
    }
    fs::remove_dir(folder).unwrap();
}

#[test]
fn a_path_may_be_longer_than_260_characters() {
    let folder = folder("long");
    let deep = folder.join(["a folder with a long name"; 12].join("/"));
    fs::create_dir_all(&deep).unwrap();
    let path = deep.join("x.npy");
    for value in [1, 2] {
        write(&path, value).unwrap();
        assert_eq!(values(&read(&path, true)).unwrap(), [value; LEN]);
    }
    fs::remove_dir_all(folder).unwrap();
}

/// This makes more versions of the file than `MappedFile` keeps open on Unix.
#[test]
fn a_mapped_file_keeps_its_values_when_it_is_replaced() {
    let folder = folder("replaced");
    let path = folder.join("x.npy");
    let version = |value| {
        write(&path, value).unwrap();
        read(&path, true)
    };
    let versions: Vec<_> = (0..140).map(version).collect();
    for (value, array) in (0..).zip(&versions) {
        assert_eq!(values(array).unwrap(), [value; LEN]);
    }
    drop(versions);
    assert_eq!(names(&folder), ["x.npy"]);
    fs::remove_dir_all(folder).unwrap();
}

#[test]
fn a_mapped_array_can_be_saved_over_its_own_file() {
    let folder = folder("own");
    let path = folder.join("x.npy");
    write(&path, 3).unwrap();
    write_array(&path, read(&path, true)).unwrap();
    assert_eq!(values(&read(&path, false)).unwrap(), [3; LEN]);
    assert_eq!(names(&folder), ["x.npy"]);
    fs::remove_dir_all(folder).unwrap();
}

#[test]
fn writing_into_a_mapped_file_is_noticed() {
    let folder = folder("written");
    let path = folder.join("x.npy");
    write(&path, 1).unwrap();
    let mapped = read(&path, true);
    fs::OpenOptions::new().append(true).open(&path).unwrap().write_all(b"more").unwrap();
    assert_eq!(values(&mapped).unwrap_err().kind, Kind::File);
    drop(mapped);
    fs::remove_dir_all(folder).unwrap();
}

/// Programs such as Excel open a file in this way, so that nobody may rename it.
#[cfg(windows)]
#[test]
fn a_file_that_another_program_holds_is_left_as_it_was() {
    use std::os::windows::fs::OpenOptionsExt;
    const SHARE_READ_AND_WRITE: u32 = 3;

    let folder = folder("held");
    let path = folder.join("x.npy");
    write(&path, 1).unwrap();
    let held =
        fs::OpenOptions::new().read(true).share_mode(SHARE_READ_AND_WRITE).open(&path).unwrap();
    assert_eq!(write(&path, 2).unwrap_err().kind, Kind::File);
    drop(held);
    assert_eq!(values(&read(&path, false)).unwrap(), [1; LEN]);
    assert_eq!(names(&folder), ["x.npy"]);
    fs::remove_dir_all(folder).unwrap();
}
