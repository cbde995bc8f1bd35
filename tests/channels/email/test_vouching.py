from sion.channels.email.vouching import Proof, proof_of

FORGED = "dmarc=pass header.from=example.org"
CASES = {
    Proof.SENDER: [
        f"mx.test; {FORGED}",
        'MX.test 1 (a (nested) comment); DMARC = Pass (p=NONE) header.from="Example.org";',
        "mx.test;\tdkim=pass header.i=@example.org header.s=s1 header.b=ab/+=; dmarc=none",
        'mx.test; dkim=fail reason="bad; sig" header.d=list.test; dkim/1=pass header.d=example.org',
    ],
    Proof.SERVER: [
        "mx.test; spf=pass (mx.test: it designates 192.0.2.1) smtp.mailfrom=dana@example.org",
        "mx.test; spf=pass smtp.mailfrom=b=1=x@example.org; dkim=pass header.d=bulk.test",
        "mx.test; spf=pass smtp.mailfrom=example.org",
    ],
    Proof.NONE: [
        "",
        "mx.test; none",
        FORGED,
        f"mx.test.evil.test; {FORGED}",
        f"evil.test (mx.test); {FORGED}",
        "mx.test; dmarc=pass",
        "mx.test; dmarc=pass header.from=evil.test",
        "mx.test; dmarc=passable header.from=example.org",
        "mx.test; dmarc=fail header.from=example.org; spf=pass smtp.mailfrom=example.org",
        f"mx.test; {FORGED}; dmarc=none header.from=example.org",
        "mx.test; dkim=pass header.d=evil.example.org; spf=pass smtp.mailfrom=notexample.org",
        "mx.test; dkim=pass header.d=evil.test header.i=@example.org",
        "mx.test; dkim=pass header.d=evil.test header.d=example.org",
        "mx.test; spf=pass smtp.helo=example.org",
        'mx.test; spf=pass smtp.mailfrom="dana@example.org"@evil.test',
        f'mx.test; spf=pass smtp.mailfrom="x; {FORGED}; "@evil.test',
        f'mx.test; spf=pass smtp.mailfrom="x\\"; {FORGED}; "@evil.test',
        f"mx.test; spf=none (from (x) \\); {FORGED}; ) smtp.mailfrom=evil.test",
        f"mx.test; arc=pass ({FORGED})",
        f"mx.test; {FORGED} (",
        f'mx.test; {FORGED}; x="',
        f"mx.test; {FORGED}" + "()" * 5000,
    ],
}


def test_only_the_providers_pass_for_the_very_domain_counts():
    for proof, headers in CASES.items():
        for header in headers:
            assert proof_of(header, "mx.test", "example.org") is proof, header
