//! What a command list promises: ordering, ownership, and a record that only submissions advance.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use raycastd_backend::{Error, Fault, FaultResult, Options};
use raycastd_gpu::{CommandList, Device, Extent, Location, Span, validation_messages};

const BYTES: u64 = 4096;

fn with_device(timeout: Duration, test: impl FnOnce(&Device)) {
    let options = Options {
        timeout,
        memory_budget: Some(4 * BYTES),
        validate: std::env::var_os("RAYCASTD_TEST_VALIDATE").is_none_or(|value| value != "0"),
        poison: true,
        ..Options::default()
    };
    test(&Device::new(&options).unwrap());
    assert_eq!(validation_messages(), 0);
}

fn patiently(test: impl FnOnce(&Device)) {
    with_device(Duration::from_secs(60), test);
}

fn span(device: &Device, location: Location) -> Span {
    device.buffer(BYTES, location).unwrap().whole()
}

fn filling(span: &Span, word: u32) -> CommandList {
    let mut list = CommandList::default();
    list.fill(span, word);
    list
}

fn copying(mut list: CommandList, from: &Span, to: &Span) -> CommandList {
    list.copy(from, to);
    list
}

/// The validation layer follows copies and fills, so here it checks the derived barriers.
#[test]
fn barriers_follow_from_the_declarations_within_and_between_lists() {
    patiently(|device| {
        let (a, b) = (span(device, Location::Device), span(device, Location::Device));
        let host = span(device, Location::Host);
        let mut first = copying(filling(&a, 1), &a, &b);
        first.fill(&a, 2);
        first.fill(&a.part(4, 4), 3);
        let second = copying(first.successor(), &a.part(0, 8), &host);
        let third = copying(second.successor(), &b.part(0, 4), &host.part(8, 4));
        let submissions = [first, second, third].map(|list| device.submit(list).unwrap());
        for submission in submissions {
            submission.wait().unwrap();
        }
        assert_eq!(host.load::<u32>(3), [2, 3, 1]);
    });
}

#[test]
fn a_list_that_assumed_one_never_submitted_is_refused_and_changes_nothing() {
    patiently(|device| {
        let (data, host) = (span(device, Location::Device), span(device, Location::Host));
        device.run(filling(&data, 1)).unwrap();
        let bystander = copying(CommandList::default(), &data, &host);

        let abandoned = filling(&data, 2);
        let mut dependent = copying(abandoned.successor(), &data, &host);
        dependent.fill(&data, 3);
        let descendant = copying(dependent.successor(), &data, &host);
        drop(abandoned);
        assert!(matches!(device.run(dependent), Err(Error::Invalid(_))));
        assert!(matches!(device.run(descendant), Err(Error::Invalid(_))));

        // This list assumed the record from before the refusals, so it passes only if that stands.
        device.run(bystander).unwrap();
        assert_eq!(host.load::<u32>(1), [1]);
    });
}

#[test]
fn a_list_that_another_overtook_is_refused() {
    patiently(|device| {
        let (data, host) = (span(device, Location::Device), span(device, Location::Host));
        let stale = copying(CommandList::default(), &data, &host);
        device.run(filling(&data, 1)).unwrap();
        assert!(matches!(device.run(stale), Err(Error::Invalid(_))));
    });
}

#[test]
fn a_submission_that_fails_does_not_advance_the_record() {
    // From making the first frame to the submit itself, there are nine calls.
    for nth in 1..=9 {
        patiently(|device| {
            let (data, host) = (span(device, Location::Device), span(device, Location::Host));
            let failing = filling(&data, 1);
            let dependent = copying(failing.successor(), &data, &host);
            let bystander = copying(filling(&data, 2), &data, &host);
            device.arm(Fault::Call { nth, result: FaultResult::HostMemory });
            assert!(matches!(device.submit(failing), Err(Error::OutOfMemory(_))), "call {nth}");
            assert!(matches!(device.run(dependent), Err(Error::Invalid(_))));
            device.run(bystander).unwrap();
            assert_eq!(host.load::<u32>(1), [2]);
        });
    }
}

#[test]
fn a_submission_keeps_its_buffers_and_those_that_they_point_to() {
    patiently(|device| {
        let (owner, target) = (span(device, Location::Device), span(device, Location::Device));
        let mut setup = filling(&target, 1);
        setup.embed(&owner, &target);
        device.run(setup).unwrap();
        drop(target);
        let submission = device.submit(filling(&owner, 2)).unwrap();
        drop(owner);
        assert_eq!(device.memory_used(), 2 * BYTES);
        submission.wait().unwrap();
        assert_eq!(device.memory_used(), 0);
    });
}

#[test]
fn a_fence_that_never_signals_is_a_timeout_and_frees_nothing() {
    with_device(Duration::from_millis(50), |device| {
        device.arm(Fault::Fence);
        let outcome = device.run(filling(&span(device, Location::Device), 1));
        assert!(matches!(outcome, Err(Error::Timeout(_))));
        assert_eq!(device.memory_used(), BYTES);
    });
}

#[test]
fn the_budget_refuses_and_recovers() {
    patiently(|device| {
        let held = device.buffer(4 * BYTES, Location::Device).unwrap();
        assert!(matches!(device.buffer(1, Location::Device), Err(Error::OutOfMemory(_))));
        drop(held);
        assert_eq!(span(device, Location::Device).size(), BYTES);
    });
}

#[test]
fn the_host_is_refused_a_buffer_until_all_its_submissions_are_waited_for() {
    patiently(|device| {
        let (data, host) = (span(device, Location::Device), span(device, Location::Host));
        let write = filling(&host, 1);
        let read = copying(write.successor(), &host, &data);
        host.store(&[2]);
        for submission in [write, read].map(|list| device.submit(list).unwrap()) {
            assert!(catch_unwind(AssertUnwindSafe(|| host.store(&[3]))).is_err());
            assert!(catch_unwind(AssertUnwindSafe(|| host.load::<u32>(1))).is_err());
            submission.wait().unwrap();
        }
        assert_eq!(host.load::<u32>(1), [1]);
    });
}

#[test]
fn host_accesses_to_one_buffer_take_turns() {
    patiently(|device| {
        const BYTES: usize = 1 << 20;
        let host = device.buffer(BYTES as u64, Location::Host).unwrap().whole();
        let store_and_load = |host: Span, byte: u8| {
            for _ in 0..200 {
                host.store(&vec![byte; BYTES]);
                let seen = host.load::<u8>(BYTES);
                assert!(seen[1..] == seen[..BYTES - 1], "a mixture of two stores");
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(|| store_and_load(host.clone(), 1));
            store_and_load(host.clone(), 2);
        });
    });
}

#[test]
fn a_long_list_is_cut_into_parts_that_do_the_same() {
    patiently(|device| {
        let (data, host) = (span(device, Location::Device), span(device, Location::Host));
        let list = || {
            let mut list = filling(&data, 1);
            list.fill(&data.part(1000, 2004), 2);
            copying(list, &data, &host)
        };
        let extent = Extent { items: 0, part_items: 5 };
        device.submit_in_parts(list(), extent).unwrap().wait().unwrap();
        assert_eq!(host.load::<u32>(1024), [vec![1; 250], vec![2; 501], vec![1; 273]].concat());

        // One submission would take fewer calls than this.
        device.arm(Fault::Call { nth: 50, result: FaultResult::Unknown });
        assert!(matches!(device.submit_in_parts(list(), extent), Err(Error::Driver(_))));
    });
}
