//! `init --write`

use std::fs;

use hostkeel_tests::sandbox;

use super::trees::Tree;

const DROP_IN: &str = "conf.d/00-init.toml";

#[test]
fn it_overwrites_neither_a_file_nor_a_setting() {
    sandbox::isolated(|| {
        let tree = Tree::kops_azure();
        let (agent, arguments) = (&tree.0, ["init", "--write", "--root", &tree.root()]);
        agent.configure("startup_grace = '1m'\n[mount.etcd]\npath = '/mine'\n");
        let printed = agent.cli(&arguments).success();
        assert_eq!(fs::read_to_string(agent.path(DROP_IN)).unwrap(), printed);
        assert!(printed.contains("\n[etcd.main]") && printed.contains("\n# [mount.etcd]"), "{printed}");
        assert!(!printed.contains("startup_grace"));
        agent.cli(&["validate"]).success();

        agent.write("conf.d/own.toml", "[backup.own]\nurl = 'file:///backups'\netcd = 'main'\n");
        let edited = printed.replace("# signal", "# edited\n# signal");
        agent.write(DROP_IN, &edited);
        agent.cli(&arguments).success();
        assert_eq!(fs::read_to_string(agent.path(DROP_IN)).unwrap(), edited);

        agent.write(DROP_IN, "# edited\n");
        agent.cli(&arguments).success();
        assert!(fs::read_to_string(agent.path(DROP_IN)).unwrap().starts_with("# edited\n"));
        agent.cli(&["validate"]).success();
    });
}

#[test]
fn it_never_leaves_a_config_that_does_not_load() {
    sandbox::isolated(|| {
        let tree = Tree::kops_azure();
        tree.0.configure("[token.storage]\nissuer = 'keystone'\n");
        let output = tree.0.cli(&["init", "--write", "--root", &tree.root()]);
        assert!(output.code == 1 && output.stderr.contains("would not fit"), "{output:?}");
        assert!(!tree.0.path(DROP_IN).exists());
    });
}
