"""Unless a test says otherwise, an agent has funding 100, burst 50, rate 0.05 and at most 10."""

from msgspec.structs import astuple

from sion.client.subagents import size_children
from sion.ledger.money import USD
from sion.ledger.operations import Child, Narrow, Pay, Register, Spawn, Suspend
from sion.ledger.refusals import Refusal
from sion.ledger.view import agent_id
from tests.ledger.harness import account, caveats, child


def limits(agent):
    """Remaining, tokens, burst and rate, in USD."""
    return tuple(each / USD for each in astuple(agent.allotment)[:4])


def spawn_sized(ledger, *budgets):
    parent = ledger.agent("agent")
    children = tuple(map(Child, budgets, size_children(parent, ledger.now, budgets)))
    digest = ledger.must("agent", Spawn(parent.id, children)).digest
    return [limits(ledger.view.agent(agent_id(digest, at))) for at in range(len(budgets))]


def test_registering_draws_funding_and_bond_and_fills_the_bucket(ledger):
    operation = Register(account("agent"), caveats(), 100 * USD, bond=20 * USD)
    fee = ledger.must("dual carol", operation, consenters=["agent"]).fee
    agent = ledger.agent("agent")
    assert ledger.balance("dual carol") == 880 * USD - fee
    assert limits(agent) == (100, 50, 50, 0.05)
    assert ledger.view.atom(agent.charter.atom).bond.amount == 20 * USD


def test_the_first_of_several_refusals_to_register_wins(ledger):
    def register(name="agent", expires_at=0, bond=1, consenters=None):
        operation = Register(account(name), caveats(expires_at=expires_at), 5000 * USD, bond)
        consenters = [name] if consenters is None else consenters
        return ledger.run("alice", operation, consenters=consenters).refusal

    ledger.register("taken")
    assert register("taken", consenters=[]) == Refusal.CONSENT_REQUIRED
    assert register("alice") == Refusal.BACKS_ITSELF
    assert register("taken") == Refusal.ALREADY_CHARTERED
    assert register() == Refusal.EXPIRY_NOT_AHEAD
    assert register(expires_at=1) == Refusal.BOND_NEEDS_DUAL_KEYS
    assert register(expires_at=1, bond=0) == Refusal.INSUFFICIENT_BALANCE


def test_a_childs_budget_and_bucket_leave_its_parent(ledger):
    ledger.register("agent")
    assert spawn_sized(ledger, 10 * USD) == [(10, 10, 10, 0.005)]
    assert limits(ledger.agent("agent")) == (90, 40, 40, 0.045)


def test_children_share_the_tokens_when_those_fall_short(ledger):
    ledger.register("agent")
    assert all(ledger.pay("agent", 10 * USD).ok for _ in range(3))
    assert limits(ledger.agent("agent")) == (70, 20, 50, 0.05)
    children = spawn_sized(ledger, 10 * USD, 30 * USD)
    assert children == [(10, 5, 5, 0.007142), (30, 15, 15, 0.021428)]
    assert limits(ledger.agent("agent")) == (30, 0, 30, 0.02143)


def test_the_first_of_several_refusals_to_spawn_wins_and_no_child_is_made(ledger):
    shop = (account("shop"),)
    agent = ledger.register("agent", payees=shop)
    assert ledger.pay("agent", USD).ok
    before = ledger.agent("agent")
    wanted = {"budget": 100 * USD, "burst": 51 * USD, "rate": USD, "receipts": False}
    wanted |= {"max_per_payment": 11 * USD, "expires_at": 100_001}

    def spawn():
        return ledger.run("agent", Spawn(agent, (child(0, payees=shop), child(**wanted))))

    for refusal, mended in (
        (Refusal.WIDER_PAYEES, {"payees": shop}),
        (Refusal.WIDER_PAYMENT_LIMIT, {"max_per_payment": 10 * USD}),
        (Refusal.WIDER_EXPIRY, {"expires_at": 0}),
        (Refusal.RECEIPTS_REQUIRED, {"receipts": True}),
        (Refusal.EXPIRY_NOT_AHEAD, {"expires_at": 100_000}),
        (Refusal.BUDGET_EXCEEDED, {"budget": 99 * USD}),
        (Refusal.BURST_EXHAUSTED, {"burst": 50 * USD}),
        (Refusal.RATE_EXHAUSTED, {"rate": USD // 20}),
        (Refusal.BUCKET_TOO_LOW, {"burst": 49 * USD}),
    ):
        outcome = spawn()
        assert outcome.refusal == refusal
        assert ledger.view.agent(agent_id(outcome.digest)) is None
        assert ledger.agent("agent") == before
        wanted |= mended
    assert spawn().ok


def test_spawning_needs_standing_then_leave_then_time_then_depth(ledger):
    root = ledger.register("level 0")
    for depth in range(8):
        deepest = ledger.spawn(f"level {depth}", f"level {depth + 1}")
    spawn = Spawn(deepest, (child(),))
    assert ledger.run("level 8", spawn).refusal == Refusal.TOO_DEEP
    assert ledger.pay("level 8", 1).ok
    ledger.now = 1
    for operation, refusal in (
        (Narrow(root, expires_at=0), Refusal.CHARTER_EXPIRED),
        (Narrow(root, no_spawn=True), Refusal.MAY_NOT_DELEGATE),
        (Suspend(root), Refusal.CHARTER_SUSPENDED),
    ):
        ledger.must("alice", operation)
        assert ledger.run("level 8", spawn).refusal == refusal
    assert ledger.pay("level 8", 1).refusal == Refusal.CHARTER_SUSPENDED


def test_a_keyless_child_acts_only_in_its_signers_batches_and_pays_its_own_fees(ledger):
    ledger.register("agent")
    keyless, its_account = ledger.spawn_keyless("agent", fee_money=5000)
    pay = Pay(keyless, account("shop"), 1)
    for signer, batched in (("agent", False), ("alice", True)):
        outcome = ledger.run(signer, pay, sender=its_account, batched=batched)
        assert outcome.refusal == Refusal.WRONG_KEYS
    ledger.must("agent", pay, sender=its_account, batched=True)
    assert ledger.view.account(its_account).balance == 5000 - 1100
