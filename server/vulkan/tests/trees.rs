//! Every build gives a valid tree that holds each face that can be hit.

use rand::{Rng, SeedableRng, rngs::StdRng};
use raycastd_backend::{Backend, MemoryRange, Options};
use raycastd_model::{Instance, Preset};
use raycastd_vulkan::{TreeStats, Vulkan, validation_messages};

type Soup = Vec<[[f32; 3]; 3]>;

fn with_vulkan(test: impl FnOnce(&mut Vulkan)) {
    let validate = std::env::var_os("RAYCASTD_TEST_VALIDATE").is_none_or(|value| value != "0");
    let _ = tracing_subscriber::fmt().with_test_writer().try_init();
    test(&mut Vulkan::new(&Options { validate, poison: true, ..Options::default() }).unwrap());
    assert_eq!(validation_messages(), 0);
}

fn faces_of(soup: &Soup) -> Vec<[u32; 3]> {
    (0..soup.len() as u32).map(|i| [3 * i, 3 * i + 1, 3 * i + 2]).collect()
}

/// Builds with both presets, and returns the default tree's figures.
fn check(vulkan: &mut Vulkan, soup: &Soup) -> TreeStats {
    let live = soup.iter().filter(|[a, b, c]| a != b && b != c && c != a).count() as u64;
    let [default, fast] = [Preset::Default, Preset::Fast].map(|preset| {
        let mesh = vulkan.build_mesh(soup.as_flattened(), &faces_of(soup), preset).unwrap();
        vulkan.tree_stats(&mesh).unwrap()
    });
    assert_eq!((default.items, fast.items, fast.references), (live, live, live));
    default
}

/// Triangles of about `size` in the unit cube.
fn scattered(seed: u64, count: usize, size: f32) -> Soup {
    let mut random = StdRng::seed_from_u64(seed);
    let mut triangle = |_| {
        let centre: [f32; 3] = random.random();
        [(); 3].map(|()| centre.map(|x| x + size * random.random::<f32>()))
    };
    (0..count).map(&mut triangle).collect()
}

fn mapped(soup: &Soup, change: impl Fn([f32; 3]) -> [f32; 3]) -> Soup {
    soup.iter().map(|corners| corners.map(&change)).collect()
}

#[test]
fn the_self_test_passes_with_and_without_f64() {
    for use_f64 in [true, false] {
        assert!(Vulkan::open(&Options { use_f64, poison: true, ..Options::default() }).is_ok());
    }
}

#[test]
fn sizes_around_every_subgroup_workgroup_and_tile() {
    with_vulkan(|vulkan| {
        let around = (3..=12).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) + 1]);
        for count in (0..7).chain(around).chain([30_000]) {
            check(vulkan, &scattered(count as u64, count, 0.05));
        }
    });
}

#[test]
fn flat_tiny_huge_and_degenerate_input() {
    with_vulkan(|vulkan| {
        let soup = scattered(1, 500, 0.1);
        for scale in [1e-30, 1e-6, 1e9, 1e30] {
            check(vulkan, &mapped(&soup, |corner| corner.map(|x| x * scale)));
        }
        check(vulkan, &mapped(&soup, |[x, y, _]| [x, y, 1e20]));
        check(vulkan, &mapped(&soup, |[x, _, _]| [x, 0.0, 0.0]));
        check(vulkan, &mapped(&soup, |corner| corner.map(|x| (x * 8.0).round())));
        check(vulkan, &mapped(&soup, |_| [1.0; 3]));
    });
}

#[test]
fn equal_boxes_give_a_shallow_tree() {
    with_vulkan(|vulkan| {
        let stats = check(vulkan, &vec![[[0.0; 3], [1.0, 0.0, 0.0], [0.0, 1.0, 1.0]]; 2000]);
        assert!(stats.depth <= 6, "{stats:?}");
    });
}

#[test]
fn a_dense_object_keeps_its_quality_in_a_vast_scene() {
    with_vulkan(|vulkan| {
        let mut soup = scattered(2, 4000, 0.01);
        let alone = check(vulkan, &soup);
        soup.push([[-1e8, -1.0, -1e8], [1e8, -1.0, -1e8], [0.0, -1.0, 1e8]]);
        let mesh = vulkan.build_mesh(soup.as_flattened(), &faces_of(&soup), Preset::Fast).unwrap();
        let vast = vulkan.tree_stats(&mesh).unwrap();
        assert!(vast.depth <= alone.depth + 2, "{vast:?} against {alone:?}");
    });
}

#[test]
fn long_thin_faces_are_split_within_the_budget() {
    with_vulkan(|vulkan| {
        let mut soup = scattered(3, 1000, 0.002);
        soup.extend(scattered(4, 10, 1.0).iter().map(|&[a, b, _]| [a, b, b.map(|x| x + 1e-3)]));
        let stats = check(vulkan, &soup);
        assert!((1100..=1515).contains(&stats.references), "{stats:?}");
    });
}

/// On a software device the pieces are more than one dispatch may take, though the faces are not.
#[test]
fn the_boxes_of_a_tilted_fan_do_not_pile_up() {
    with_vulkan(|vulkan| {
        let rim = |i: u16| {
            let (x, y) = (f32::from(i) / 4096.0 * std::f32::consts::TAU).sin_cos();
            [x, y, x + y]
        };
        let stats = check(vulkan, &(0..4096).map(|i| [[0.0; 3], rim(i), rim(i + 1)]).collect());
        assert!(stats.references > 1 << 16, "{stats:?}");
        // Unsplit, the cost is over 300.
        assert!(stats.sah_cost < 40.0 && stats.references <= 33 * 4096, "{stats:?}");
    });
}

#[test]
fn a_refit_becomes_a_rebuild_when_the_tree_decays_or_a_face_opens() {
    with_vulkan(|vulkan| {
        let mut soup = scattered(5, 3000, 0.01);
        let closed = soup[7][0];
        let opened = std::mem::replace(&mut soup[7], [closed; 3]);
        let faces = faces_of(&soup);
        let base = vulkan.build_mesh(soup.as_flattened(), &faces, Preset::Default).unwrap();
        let mut refit = |soup: &Soup| {
            let mesh = vulkan.refit_mesh(&base, soup.as_flattened(), &faces).unwrap();
            (mesh.was_refitted(), vulkan.tree_stats(&mesh).unwrap().items)
        };
        assert_eq!(refit(&mapped(&soup, |[x, y, z]| [x + 0.05 * y * y, y + 3.0, z])), (true, 2999));
        let mut shuffled = scattered(6, 3000, 0.01);
        shuffled[7] = soup[7];
        assert_eq!(refit(&shuffled), (false, 2999));
        soup[7] = opened;
        assert_eq!(refit(&soup), (false, 3000));
    });
}

#[test]
fn a_distant_face_with_no_area_does_not_hide_a_tree_s_decay() {
    with_vulkan(|vulkan| {
        let [soup, shuffled] =
            [5, 6].map(|seed| [scattered(seed, 3000, 0.01), vec![[[1e6; 3]; 3]]].concat());
        let faces = faces_of(&soup);
        let base = vulkan.build_mesh(soup.as_flattened(), &faces, Preset::Default).unwrap();
        let are_refitted = [soup, shuffled].map(|soup| {
            vulkan.refit_mesh(&base, soup.as_flattened(), &faces).unwrap().was_refitted()
        });
        assert_eq!(are_refitted, [true, false]);
    });
}

#[test]
fn a_scene_holds_each_instance_that_has_faces_and_keeps_its_meshes() {
    with_vulkan(|vulkan| {
        let soup = scattered(7, 100, 0.1);
        let meshes = [&soup, &Vec::new()].map(|soup| {
            vulkan.build_mesh(soup.as_flattened(), &faces_of(soup), Preset::Default).unwrap()
        });
        let instances: Vec<_> = (0..3000u32)
            .map(|i| {
                let [x, y] = [i % 50, i / 50].map(f64::from);
                let transform = [[1.0, 0.0, 0.0, x], [0.0, 0.0, -2.0, y], [0.0, 1.0, 0.0, 0.0]];
                Instance { transform, mesh: u32::from(i % 3 == 0), mask: 1 }
            })
            .collect();
        let scene = vulkan.build_scene(&meshes, &instances, &[]).unwrap();
        assert_eq!(vulkan.tree_stats(&scene).unwrap().items, 2000);

        vulkan.trim();
        let used = vulkan.memory_used();
        drop(meshes);
        assert_eq!(vulkan.memory_used(), used);
        drop(scene);
        assert_eq!(vulkan.memory_used(), 0);
    });
}

#[test]
fn a_squashed_instance_does_not_make_rays_visit_the_others() {
    with_vulkan(|vulkan| {
        let soup = scattered(8, 10, 0.1);
        let meshes =
            [vulkan.build_mesh(soup.as_flattened(), &faces_of(&soup), Preset::Fast).unwrap()];
        let rays: Vec<_> = (0..30u8)
            .map(|x| [2.0 * f32::from(x), 20.5, 50.0, 0.0, 0.0, 0.0, -1.0, 99.0])
            .collect();
        let region = MemoryRange { memory: 1, offset: 0, length: 30 * 32 };
        vulkan.allocate(region.memory, region.length).unwrap();
        vulkan.write(region, bytemuck::cast_slice(&rays)).unwrap();
        let [even, squashed] = [1.0, 1e-5].map(|height| {
            let place = |i: u32| {
                let [x, y] = [i % 30, i / 30].map(|cell| 2.0 * f64::from(cell));
                let z = if i == 0 { height } else { 1.0 };
                // A turn after the scale.
                let transform =
                    [[1.0, 0.0, 0.0, x], [0.0, 0.6, -0.8 * z, y], [0.0, 0.8, 0.6 * z, 0.0]];
                Instance { transform, mesh: 0, mask: 1 }
            };
            let scene =
                vulkan.build_scene(&meshes, &(0..900).map(place).collect::<Vec<_>>(), &[]).unwrap();
            vulkan.count_visits(&scene, region, false).unwrap().nodes
        });
        assert!(even >= 60 && squashed < 2 * even, "{even} nodes became {squashed}");
    });
}

/// Callers switch a ray off in such ways.
#[test]
fn a_ray_from_the_end_of_the_number_line_does_not_visit_the_whole_tree() {
    with_vulkan(|vulkan| {
        let soup = scattered(9, 500, 0.1);
        let mesh = vulkan.build_mesh(soup.as_flattened(), &faces_of(&soup), Preset::Fast).unwrap();
        let rays = [
            [0.5, 0.5, 0.5, f32::MAX, 1.0, 1.0, 1.0, f32::INFINITY],
            [0.5, 0.5, 0.5, 1e30, 0.0, 0.0, 1.0, f32::INFINITY],
            [1e30, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, f32::INFINITY],
            [3e38, 3e38, 3e38, 0.0, 1.0, 1.0, 1.0, f32::INFINITY],
        ];
        let region = MemoryRange { memory: 1, offset: 0, length: size_of_val(&rays) as u64 };
        vulkan.allocate(region.memory, region.length).unwrap();
        vulkan.write(region, bytemuck::cast_slice(&rays)).unwrap();
        let visits = vulkan.count_visits(&mesh, region, false).unwrap();
        assert!(visits.nodes <= 4 && visits.triangles == 0, "{visits:?}");
    });
}
