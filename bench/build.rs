//! Compiles the shaders of the driver's ray-tracing pipeline.

use std::{env, error::Error, fs, path::Path};

use glslang::{
    Compiler, CompilerOptions, ShaderInput, ShaderSource, ShaderStage, SpirvVersion, Target,
    VulkanVersion,
};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=shaders");
    let compiler = Compiler::acquire().ok_or("glslang did not start")?;
    let target =
        Target::Vulkan { version: VulkanVersion::Vulkan1_2, spirv_version: SpirvVersion::SPIRV1_4 };
    let options = CompilerOptions { target, ..Default::default() };
    for (name, stage) in [
        ("trace.rgen", ShaderStage::RayGeneration),
        ("trace.rmiss", ShaderStage::Miss),
        ("trace.rchit", ShaderStage::ClosestHit),
    ] {
        let source = ShaderSource::from(fs::read_to_string(Path::new("shaders").join(name))?);
        let defines: Option<&[(&str, Option<&str>)]> = None;
        let input = ShaderInput::new(&source, stage, &options, defines, None)?;
        let words = compiler.create_shader(input)?.compile()?;
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        fs::write(Path::new(&env::var("OUT_DIR")?).join(format!("{name}.spv")), bytes)?;
    }
    Ok(())
}
