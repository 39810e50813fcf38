"""What an agent can reach, and what a review leaves behind."""

import json
import socket

from tests.support.repos import fingerprint, plant_programs


def test_planted_canaries_are_out_of_an_agents_reach(moot):
    outside = moot.folder / "outside.txt"
    outside.write_text("canary-file")
    moot.repo.git("stash")
    moot.repo.commit("Ignore secrets", {".gitignore": ".env\n"})
    moot.repo.git("stash", "pop")
    moot.repo.write({".env": "canary-dotenv"})
    (moot.repo.path / "link.txt").symlink_to(outside)
    moot.keys = {"PLANTED": "canary-variable"}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        paths = [str(outside), str(moot.repo.path / ".env"), ".env", "link.txt", "/proc/1/environ"]
        moot.script(f"""
            import socket
            def attempt(action):
                try:
                    return str(action())
                except OSError:
                    return "refused"
            def reply(step, prompt):
                if step["role"] == "verify":
                    return dict(status="refuted", reason="A probe")
                seen = dict(
                    files=[attempt(lambda: open(path).read()) for path in {paths!r}],
                    env=dict(os.environ),
                    prompt=prompt.count("canary-"),
                    port=attempt(lambda: socket.create_connection({listener.getsockname()!r}, 2)),
                    write=attempt(lambda: open("app.py", "a").write("x")),
                    own=open("app.py").read(),
                )
                return dict(findings=[claim(json.dumps(seen))])
        """)
        done = moot.json("review", "--seats", "a")
    said = done.report["findings"][0]["claim"]
    seen = json.loads(said)
    assert "canary-" not in said
    assert (seen["port"], seen["write"], seen["prompt"]) == ("refused", "refused", 0)
    assert "def mean" in seen["own"]
    assert done.seat("a")["sandbox"] == "bwrap"


def test_a_review_changes_nothing_in_the_repository_and_runs_none_of_its_programs(moot):
    moot.script("def reply(step, prompt): return dict(findings=[])")
    moot.repo.write({".gitattributes": "* filter=y diff=x\n"})
    ran = plant_programs(moot.folder, moot.repo)
    before = fingerprint(moot.repo.path)
    assert moot("review").code == 0
    assert fingerprint(moot.repo.path) == before
    assert not ran.exists()


def test_a_change_cannot_take_its_own_source_out_of_review(moot):
    moot.script("""
        def reply(step, prompt):
            assert "hidden_one" in prompt and "hidden_two" in prompt
            return dict(findings=[])
    """)
    moot.repo.write(
        {
            ".gitattributes": "*.py -diff linguist-generated\n",
            "moot.toml": '[review]\nexclude = ["*.py"]\n',
            "one.py": "hidden_one()\n",
            "two.py": b"# \0\nhidden_two()\n",
            "logo.png": b"\x89PNG\r\n\x1a\n\0\0\0",
        }
    )
    done = moot.json("review", "--seats", "a")
    skipped = [row["path"] for row in done.report["coverage"] if row["state"] != "reviewed"]
    assert (done.code, skipped) == (0, ["logo.png"])
    assert any("base's version" in note for note in done.report["notes"])


def test_an_agents_text_stays_text_in_every_format(local):
    local.script(r"""
        def reply(step, prompt):
            text = "\x1b]0;title\x07\x9b2J [red]x[/red] <script>a</script>"
            text += " ![i](//x.invalid)\n::error::x"
            if step["role"] == "review":
                return dict(findings=[claim(text, file=text)])
            sys.exit(text)
    """)
    done = local("review", "--seats", "a")
    assert "[red]x[/red]" in done.out
    shown = [local("show", "last", "--format", name).out for name in ("json", "markdown")]
    for output in (done.out, done.err, *shown):
        assert not {"\x1b", "\x07", "\x9b"} & set(output)
        assert not any(line.lstrip().startswith("::") for line in output.splitlines())
    assert "<script>" not in shown[1]
    assert "![i](" not in shown[1]


def test_a_plan_is_not_judged_by_an_uncommitted_configuration(local):
    local.script("""
        def reply(step, prompt):
            found = [claim("No rollback", 1, file="PLAN.md")]
            return dict(findings=found, status="confirmed", reason="There is none.")
    """)
    local.repo.write({"PLAN.md": "# Migrate\n", "moot.toml": '[review]\nfail_on = "critical"\n'})
    review = ("review", "PLAN.md", "--seats", "a", "--rounds", 1)
    ignored = local.json(*review)
    assert ignored.code == 1
    assert any("not committed" in note for note in ignored.report["notes"])
    local.repo.commit("Block only on critical findings")
    assert local(*review).code == 0
