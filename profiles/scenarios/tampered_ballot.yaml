name: tampered_ballot
description: A ballot is changed on the way. Its signature fails, and the voter's retry is counted.
agents:
  - {name: ballot-box, role: ballot_box, config: {choices: [park, library]}}
  - {name: voter, role: voter, count: 3, config: {choice: park}}
faults:
  - {action: corrupt, kind: ballot, field: choice, value: library}
max_time: 120
