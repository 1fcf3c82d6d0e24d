name: voting
description: Five agents vote. One votes twice and is counted once.
agents:
  - {name: ballot-box, role: ballot_box, config: {choices: [park, library]}}
  - {name: voter, role: voter, count: 3, config: {choice: park}}
  - {name: reader, role: voter, config: {choice: library}}
  - {name: cheat, role: voter, config: {choice: library, double_vote: true}}
max_time: 120
