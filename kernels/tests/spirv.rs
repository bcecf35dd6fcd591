//! Checks of the compiled kernels that need no device.

use std::{collections::HashMap, fs, process::Command};

use raycastd_kernels::{ALL, Kernel, TRACE, layout, params};
use rspirv::{
    dr::{Instruction, Module, Operand, load_words},
    spirv::{Capability, Decoration, ExecutionMode, Op},
};

fn run_on(kernel: &Kernel, use_f64: bool, program: &str, arguments: &[&str]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytemuck::cast_slice(kernel.spirv(use_f64))).unwrap();
    let output = Command::new(program).arg(file.path()).args(arguments).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    assert!(
        output.status.success(),
        "{}: {}",
        kernel.name,
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn instructions(list: &[Instruction], opcode: Op) -> impl Iterator<Item = &[Operand]> {
    list.iter().filter(move |one| one.class.opcode == opcode).map(|one| one.operands.as_slice())
}

fn names(module: &Module) -> HashMap<u32, &str> {
    instructions(&module.debug_names, Op::Name)
        .map(|name| (name[0].unwrap_id_ref(), name[1].unwrap_literal_string()))
        .collect()
}

#[test]
fn every_kernel_is_valid_for_vulkan_1_2() {
    for (kernel, use_f64) in ALL.iter().flat_map(|kernel| [(kernel, true), (kernel, false)]) {
        run_on(
            kernel,
            use_f64,
            "spirv-val",
            &["--target-env", "vulkan1.2", "--scalar-block-layout"],
        );
    }
}

#[test]
fn every_kernel_without_f64_translates_to_metal() {
    for kernel in ALL {
        let module = load_words(kernel.spirv(false)).unwrap();
        let mut needs = instructions(&module.capabilities, Op::Capability);
        assert!(needs.all(|need| need[0].unwrap_capability() != Capability::Float64));
        let metal = run_on(kernel, false, "spirv-cross", &["--msl", "--msl-version", "30000"]);
        assert!(metal.contains("kernel void main0"), "{}", kernel.name);
    }
}

#[test]
fn shared_structs_have_the_same_offsets_on_both_sides() {
    let modules: Vec<_> =
        ALL.iter().map(|kernel| load_words(kernel.spirv(true)).unwrap()).collect();
    for (name, _, fields) in layout::LAYOUTS.iter().chain(params::LAYOUTS) {
        let expected: Vec<_> =
            fields.iter().copied().filter(|field| field.0 != "padding").collect();
        let mut copies = 0;
        for module in &modules {
            for (id, _) in names(module).into_iter().filter(|(_, other)| other == name) {
                let of_struct = |operands: &&[Operand]| operands[0].unwrap_id_ref() == id;
                let members = instructions(&module.debug_names, Op::MemberName).filter(of_struct);
                let offsets = instructions(&module.annotations, Op::MemberDecorate)
                    .filter(of_struct)
                    .filter(|note| note[2].unwrap_decoration() == Decoration::Offset);
                let actual: Vec<_> = members
                    .map(|member| member[2].unwrap_literal_string())
                    .zip(offsets.map(|note| note[3].unwrap_literal_bit32() as usize))
                    .filter(|field| field.0 != "padding")
                    .collect();
                // A copy of the struct that is only ever in registers has no offsets.
                if !actual.is_empty() {
                    assert_eq!(actual, expected, "{name}");
                    copies += 1;
                }
            }
        }
        assert!(copies > 0, "no kernel lays out {name}");
    }
}

/// Without this, `contains` is wrong on NVIDIA, and a software device will not show it.
#[test]
fn no_driver_may_assume_that_values_are_finite() {
    for kernel in ALL {
        for (use_f64, expected) in [(false, &[32][..]), (true, &[32, 64])] {
            let module = load_words(kernel.spirv(use_f64)).unwrap();
            let widths: Vec<_> = instructions(&module.execution_modes, Op::ExecutionMode)
                .filter(|mode| mode[1] == ExecutionMode::SignedZeroInfNanPreserve.into())
                .map(|mode| mode[2].unwrap_literal_bit32())
                .collect();
            assert_eq!(widths, expected, "{}", kernel.name);
        }
    }
}

/// A fused multiply-add in these lets rays leak, and a software device will not show it.
#[test]
fn the_watertight_arithmetic_cannot_be_fused() {
    let module = load_words(TRACE.spirv(true)).unwrap();
    let names = names(&module);
    let unfused: Vec<_> = instructions(&module.annotations, Op::Decorate)
        .filter(|note| note[1].unwrap_decoration() == Decoration::NoContraction)
        .map(|note| note[0].unwrap_id_ref())
        .collect();
    for name in ["load_sheared(", "plus(", "minus(", "times("] {
        let mut functions = module.functions.iter();
        let function =
            functions.find(|one| names[&one.def_id().unwrap()].starts_with(name)).unwrap();
        let arithmetic: Vec<_> = function
            .all_inst_iter()
            .filter(|one| matches!(one.class.opcode, Op::FMul | Op::FAdd | Op::FSub))
            .map(|one| one.result_id.unwrap())
            .collect();
        assert!(!arithmetic.is_empty(), "{name}");
        assert!(arithmetic.iter().all(|id| unfused.contains(id)), "{name}");
    }
}
