from collections.abc import Callable


class Overdrawn(Exception):
    pass


class Account:
    def __init__(self, balance: int) -> None:
        self.balance = balance
        self.listeners: list[Callable[[int], None]] = []

    def listen(self, listener: Callable[[int], None]) -> None:
        self.listeners.append(listener)

    def deposit(self, amount: int) -> None:
        self.balance += amount
        for listener in self.listeners:
            listener(amount)

    def withdraw(self, amount: int) -> None:
        if amount > self.balance:
            raise Overdrawn(amount - self.balance)
        self.deposit(-amount)

    def transfer(self, amount: int, other: "Account") -> None:
        self.withdraw(amount)
        other.deposit(amount)


def teller(account: Account) -> None:
    while (line := input("Amount? ")) != "done":
        account.deposit(int(line))
    print("Balance:", account.balance)
