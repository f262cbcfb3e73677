"""An owner declares without peeking, in the console."""

from playwright.sync_api import expect


def test_an_owner_buys_a_proposal_adds_it_and_can_drop_it(visit, curator):
    table = {
        "u": list(range(900)),
        "pay": [20.5] * 900,
        "note": list(map("n{}".format, range(900))),
    }
    name = curator.upload(table, policy={"privacy_unit": "u"})
    before, person = curator.policies.get(name), visit(curator)
    person.open(f"datasets/{name}/policy")
    person.fill({"Epsilon (ε) for the proposal": 20})
    person.press("Pay and propose")
    expect(person.card("Declare without peeking").get_by_role("table")).to_contain_text("pay")
    person.sees("Could not propose values for note.")
    person.press("Add to the policy")
    person.sees("number; proposed: ")
    proposed = curator.policies.get(name)
    assert proposed["columns"]["pay"]["proposed_bounds"]

    person.press("Save the policy")
    person.sees("The policy is saved.")
    assert curator.policies.get(name) == proposed
    person.field("Keep what was proposed").uncheck()
    person.press("Save the policy")
    person.settle()
    assert curator.policies.get(name) == before
