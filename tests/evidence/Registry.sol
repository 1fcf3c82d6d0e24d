// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.0;

/// The least that an `eth_call` resolver needs. Anyone may write to it, so it is for tests only.
contract Registry {
    mapping(string => bytes32) public controllerOf;

    function register(string calldata agentId, bytes32 controllerPublic) external {
        controllerOf[agentId] = controllerPublic;
    }
}
