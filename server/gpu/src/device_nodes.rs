//! Saying why Vulkan does not see a card whose device node is there.

use std::{
    fs,
    path::{Path, PathBuf},
};

use rustix::fs::{Access, access};

/// A sentence to append to a message about a missing GPU. It is empty if there is no card.
pub(crate) fn hint() -> String {
    let has_library = |name: &str| {
        // SAFETY: these are the libraries that the Vulkan loader has just tried to load itself.
        // They stay loaded, since drivers leave exit handlers behind.
        unsafe { libloading::Library::new(name) }.map(std::mem::forget).is_ok()
    };
    diagnose(Path::new("/"), has_library).map(|text| format!(". {text}")).unwrap_or_default()
}

fn diagnose(root: &Path, has_library: impl Fn(&str) -> bool) -> Option<String> {
    let nvidia = Some(root.join("dev/nvidiactl")).filter(|node| node.exists());
    let render = || files(&root.join("dev/dri"), "renderD").next();
    let node = nvidia.clone().or_else(render)?;
    let has_manifest = |kind: &str, word| {
        let folders = ["etc", "usr/share", "usr/local/share"];
        folders.iter().any(|folder| files(&root.join(folder).join(kind), word).next().is_some())
    };
    let lack = if access(&node, Access::READ_OK | Access::WRITE_OK).is_err() {
        "this user may not open it: join the group that owns it (Docker: --group-add)"
    } else if nvidia.is_none() {
        "no installed driver knows its card: install Mesa's Vulkan drivers, or newer ones"
    } else if !has_library("libXext.so.6") || !has_library("libEGL.so.1") {
        "NVIDIA's driver also needs libXext.so.6 and libEGL.so.1 (Debian and Ubuntu: apt install \
         libxext6 libegl1)"
    } else if !has_library("libGLX_nvidia.so.0") {
        "NVIDIA's Vulkan driver, libGLX_nvidia.so.0, cannot be loaded: the host needs the driver's \
         graphics libraries, and a container needs graphics in NVIDIA_DRIVER_CAPABILITIES"
    } else if !has_manifest("vulkan/icd.d", "nvidia") {
        "no manifest names NVIDIA's Vulkan driver: /etc/vulkan/icd.d/nvidia_icd.json is missing"
    } else if !has_manifest("glvnd/egl_vendor.d", "nvidia") {
        "no manifest names NVIDIA's EGL driver, which its Vulkan driver needs: \
         /usr/share/glvnd/egl_vendor.d/10_nvidia.json is missing"
    } else {
        "NVIDIA's driver did not start: its libraries must have the kernel module's version, and \
         VK_LOADER_DEBUG=all shows what the loader tried"
    };
    Some(format!("{} exists, but {lack}", node.display()))
}

/// Those of a folder that have `word` in their name.
fn files(folder: &Path, word: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(move |entry| entry.file_name().to_string_lossy().contains(word))
        .map(|e| e.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_thing_that_a_card_lacks_is_named() {
        let root = tempfile::tempdir().unwrap();
        let add = |path: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        };
        let assert_says = |lacking: &str, words: &str| {
            let text = diagnose(root.path(), |name| name != lacking).unwrap();
            assert!(text.contains(words), "{text}");
        };
        assert_eq!(diagnose(root.path(), |_| true), None);
        add("dev/dri/renderD128");
        assert_says("", "renderD128 exists, but no installed driver");
        add("dev/nvidiactl");
        assert_says("libEGL.so.1", "libegl1");
        assert_says("libGLX_nvidia.so.0", "NVIDIA_DRIVER_CAPABILITIES");
        assert_says("", "nvidia_icd.json");
        add("usr/share/vulkan/icd.d/nvidia_icd.x86_64.json");
        assert_says("", "10_nvidia.json");
        add("usr/share/glvnd/egl_vendor.d/10_nvidia.json");
        assert_says("", "kernel module");
    }
}
