class Account:
    def __init__(self, balance):
        self.balance = balance
        self.listeners = []

    def listen(self, listener):
        self.listeners.append(listener)

    def deposit(self, amount):
        self.balance += amount
        for listener in self.listeners:
            listener(amount)

    def withdraw(self, amount):
        if amount > self.balance:
            raise ValueError(amount - self.balance)
        self.deposit(-amount)

    def transfer(self, amount, other):
        self.withdraw(amount)
        other.deposit(amount)


def teller(account):
    while (line := input("Amount? ")) != "done":
        account.deposit(int(line))
    print("Balance:", account.balance)
