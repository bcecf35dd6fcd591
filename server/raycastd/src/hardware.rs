//! The GPUs that the kernel knows of, whether or not a Vulkan driver does.

use std::{fs, path::Path};

/// Of PCI devices. The display adapters of other vendors are those of servers and virtual machines.
const VENDORS: [(&str, &str); 3] = [("0x10de", "NVIDIA"), ("0x1002", "AMD"), ("0x8086", "Intel")];
const DISPLAY_CLASS: &str = "0x03";
/// What a sandbox or WSL has in place of a PCI device.
const DEVICE_FILES: [&str; 2] = ["dev/nvidiactl", "dev/dxg"];

/// A description of each, from the file system that starts at `root`.
pub fn gpus_under(root: &Path) -> Vec<String> {
    let describe = |device: fs::DirEntry| {
        let read = |name| fs::read_to_string(device.path().join(name)).ok();
        let id = read("class")
            .filter(|class| class.starts_with(DISPLAY_CLASS))
            .and_then(|_| read("vendor"))?;
        let (_, vendor) = VENDORS.iter().find(|(known, _)| *known == id.trim())?;
        Some(format!("{vendor} at PCI {}", device.file_name().display()))
    };
    let devices = fs::read_dir(root.join("sys/bus/pci/devices")).into_iter().flatten().flatten();
    let mut gpus: Vec<_> = devices.filter_map(describe).collect();
    if gpus.is_empty() {
        let files = DEVICE_FILES.iter().filter(|file| root.join(file).exists());
        gpus.extend(files.map(|file| format!("/{file}")));
    }
    gpus
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_display_adapters_of_gpu_vendors_count() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        let plug_in = |slot: &str, class: &str, vendor: &str| {
            write(&format!("sys/bus/pci/devices/{slot}/class"), class);
            write(&format!("sys/bus/pci/devices/{slot}/vendor"), vendor);
        };
        assert!(gpus_under(root.path()).is_empty());
        plug_in("0000:00:01.0", "0x020000\n", "0x8086\n");
        plug_in("0000:00:02.0", "0x030000\n", "0x1234\n");
        assert!(gpus_under(root.path()).is_empty());
        write("dev/nvidiactl", "");
        assert_eq!(gpus_under(root.path()), ["/dev/nvidiactl"]);
        plug_in("0000:41:00.0", "0x030200\n", "0x10de\n");
        assert_eq!(gpus_under(root.path()), ["NVIDIA at PCI 0000:41:00.0"]);
    }
}
