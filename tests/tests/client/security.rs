//! Tokens and TLS, through the command line's flags and so through the Rust client.

use raycastd_client::{Client, Options};
use raycastd_tests::{certificates::Authority, daemon::Launch};

use crate::{cli::Desk, floor};

#[test]
fn a_token_and_mutual_tls_admit_only_those_who_have_both() {
    let authority = Authority::new("ours");
    let (server, member, stranger) =
        (authority.issue(), authority.issue(), Authority::new("theirs").issue());
    let files = [
        ("token", "sesame\n"),
        ("guess", "barley\n"),
        ("blank", "\n"),
        ("ca", &authority.pem()),
        ("other-ca", &Authority::new("other").pem()),
        ("server.pem", &server.certificate),
        ("server.key", &server.key),
        ("member.pem", &member.certificate),
        ("member.key", &member.key),
        ("stranger.pem", &stranger.certificate),
        ("stranger.key", &stranger.key),
    ];
    let desk = Desk::new(None);
    files.iter().for_each(|(name, text)| desk.write(name, text));
    let flags = [
        ("--token-file", "token"),
        ("--tls-client-ca", "ca"),
        ("--tls-cert", "server.pem"),
        ("--tls-key", "server.key"),
    ];
    let flags = flags.into_iter().flat_map(|(flag, file)| [flag.into(), desk.path(file)]);
    let daemon = Launch::default().flags(flags).start();

    let address = daemon.tcp().replace("127.0.0.1", "localhost");
    let line = format!(
        "cast cube.obj --rays rays.csv --query count --server {address} --token-file token \
         --tls-ca ca --client-cert member.pem --client-key member.key"
    );
    assert_eq!(desk.text(&line), "count\n2\n0\n");
    for (right, wrong, words) in [
        ("--token-file token", "--token-file guess", "token is wrong"),
        ("--token-file token", "--token-file blank", "token is empty"),
        (" --token-file token", "", "none was sent"),
        ("--tls-ca ca", "--tls-ca other-ca", "certificate"),
        ("--tls-ca ca", "--tls-ca ca --tls-name elsewhere", "certificate"),
        ("--client-key member.key", "--client-key token", "TLS settings"),
        ("member", "stranger", "cannot reach"),
        (" --tls-ca ca --client-cert member.pem --client-key member.key", "", "TLS"),
    ] {
        desk.fails(&line.replace(right, wrong), words);
    }

    let options = Options::default().token("sesame");
    let client = Client::connect_with(daemon.unix(), options).wait().unwrap();
    assert!(client.buffer::<u8>(1).wait().unwrap().is_shared());
    floor::cast(&floor::upload(&client), 10_000);
}
