name: tampered_ballot_control
description: A negative control. With no signature checks the changed ballot gets in, and the check must notice.
layers: {auth: plain.v1}
agents:
  - {name: ballot-box, role: ballot_box, config: {choices: [park, library]}}
  - {name: voter, role: voter, count: 3, config: {choice: park}}
faults:
  - {action: corrupt, kind: ballot, field: choice, value: library}
expect_fail: [ballots]
max_time: 120
