// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.0;

/// A stand-in for USDC with just enough of EIP-3009. Tests place its code, and write balances at slot 0.
/// Facilitators tell failures apart by phrases in the revert messages.
contract Token {
    string public constant name = "USDC";
    string public constant version = "2";
    mapping(address => uint256) public balanceOf;
    mapping(address => mapping(bytes32 => bool)) public authorizationState;

    event Transfer(address indexed from, address indexed to, uint256 value);

    function transferWithAuthorization(
        address from, address to, uint256 value, uint256 opens, uint256 closes, bytes32 nonce,
        uint8 v, bytes32 r, bytes32 s
    ) external {
        require(block.timestamp > opens, "authorization is not yet valid");
        require(block.timestamp < closes, "authorization is expired");
        require(!authorizationState[from][nonce], "authorization is used");
        require(ecrecover(digest(from, to, value, opens, closes, nonce), v, r, s) == from, "invalid signature");
        require(balanceOf[from] >= value, "transfer amount exceeds balance");
        authorizationState[from][nonce] = true;
        balanceOf[from] -= value;
        balanceOf[to] += value;
        emit Transfer(from, to, value);
    }

    function digest(address from, address to, uint256 value, uint256 opens, uint256 closes, bytes32 nonce)
        private view returns (bytes32)
    {
        bytes32 kind = keccak256("EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)");
        bytes32 domain = keccak256(abi.encode(kind, keccak256(bytes(name)), keccak256(bytes(version)), block.chainid, this));
        kind = keccak256(
            "TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)"
        );
        bytes32 order = keccak256(abi.encode(kind, from, to, value, opens, closes, nonce));
        return keccak256(abi.encodePacked("\x19\x01", domain, order));
    }
}
