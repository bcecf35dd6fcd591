//! Compiles each `glsl/*/*.comp` to SPIR-V, with and without f64.

use std::{env, error::Error, fmt::Write, fs, path::Path};

use glslang::{
    Compiler, CompilerOptions, ShaderInput, ShaderSource, ShaderStage, SpirvVersion, Target,
    VulkanVersion,
    include::{IncludeHandler, IncludeResult, IncludeType},
};
use rspirv::{
    binary::Assemble,
    dr::{Builder, Instruction, Operand, load_words},
    spirv::{Capability, Decoration, ExecutionMode, GlslStd450Op, Op},
};

#[path = "src/constants.rs"]
mod constants;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct SharedFolder;

impl IncludeHandler for SharedFolder {
    fn include(&mut self, _: IncludeType, name: &str, _: &str, _: usize) -> Option<IncludeResult> {
        let text = fs::read_to_string(Path::new("glsl/shared").join(name)).ok()?;
        let guard = name.replace('.', "_");
        let data = format!("#ifndef {guard}\n#define {guard}\n#line 1\n{text}#endif\n");
        Some(IncludeResult { name: name.to_owned(), data })
    }
}

fn compile(path: &Path, use_f64: bool) -> Result<Vec<u32>> {
    let mut text = String::from("#version 460\n#extension GL_GOOGLE_include_directive : require\n");
    for (name, value) in constants::ALL {
        writeln!(text, "#define {name} {value}u")?;
    }
    for field in raycastd_model::Field::EVERY.iter().map(|field| field.info()) {
        writeln!(text, "#define FIELD_{} {}u", field.name.to_uppercase(), field.number)?;
    }
    write!(text, "#define HAS_F64 {}\n#line 1\n{}", u8::from(use_f64), fs::read_to_string(path)?)?;
    let target =
        Target::Vulkan { version: VulkanVersion::Vulkan1_2, spirv_version: SpirvVersion::SPIRV1_5 };
    let options = CompilerOptions { target, ..Default::default() };
    let (source, mut folder) = (ShaderSource::from(text), SharedFolder);
    let no_defines = None::<&[(&str, Option<&str>)]>;
    let input =
        ShaderInput::new(&source, ShaderStage::Compute, &options, no_defines, Some(&mut folder))?;
    let compiler = Compiler::acquire().ok_or("glslang did not start")?;
    let mut module =
        Builder::new_from_module(load_words(compiler.create_shader(input)?.compile()?)?);
    preserve_infinities(&mut module, use_f64);
    forbid_contraction(&mut module);
    Ok(module.module().assemble())
}

/// Unless told otherwise, a driver may assume that no value is infinite or NaN. NVIDIA's does: for
/// `INFINITY - x` it reads whatever some register holds. GLSL cannot ask this for two widths.
fn preserve_infinities(module: &mut Builder, use_f64: bool) {
    let main = module.module_ref().entry_points[0].operands[1].unwrap_id_ref();
    module.capability(Capability::SignedZeroInfNanPreserve);
    for width in [32].into_iter().chain(use_f64.then_some(64)) {
        module.execution_mode(main, ExecutionMode::SignedZeroInfNanPreserve, [width]);
    }
}

/// No driver may fuse or reorder arithmetic, so every kernel gets the same bits from a function.
/// GLSL's `precise` does not reach through calls, and glslang can crash or never end on it.
fn forbid_contraction(module: &mut Builder) {
    use Op::{Dot, ExtInst, FAdd, FDiv, FMul, FNegate, FSub, VectorTimesScalar};
    let is_arithmetic = |instruction: &&Instruction| match instruction.class.opcode {
        FAdd | FSub | FMul | FDiv | FNegate | VectorTimesScalar | Dot => true,
        ExtInst => {
            instruction.operands[1] == Operand::LiteralExtInstInteger(GlslStd450Op::Fma as u32)
        }
        _ => false,
    };
    let arithmetic = module.module_ref().all_inst_iter().filter(is_arithmetic);
    for id in arithmetic.filter_map(|instruction| instruction.result_id).collect::<Vec<_>>() {
        module.decorate(id, Decoration::NoContraction, []);
    }
}

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=glsl");
    let mut paths = Vec::new();
    for folder in ["glsl/build", "glsl/query"] {
        for entry in fs::read_dir(folder)? {
            paths.push(entry?.path());
        }
    }
    paths.sort();

    let (mut code, mut all) = (String::new(), String::new());
    for path in paths {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let [with_f64, without_f64] = [true, false].map(|use_f64| {
            compile(&path, use_f64).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
        });
        let item = name.to_uppercase();
        writeln!(
            code,
            "pub static {item}: Kernel = Kernel {{ name: {name:?}, with_f64: &{with_f64:?}, \
             without_f64: &{without_f64:?} }};"
        )?;
        write!(all, "&{item}, ")?;
    }
    writeln!(code, "pub static ALL: &[&Kernel] = &[{all}];")?;
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("kernels.rs"), code)?)
}
