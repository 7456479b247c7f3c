"""scikit-learn's names for arguments, on methods that take texts."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def aliases(**own_names: str) -> Callable[[F], F]:
    """`@aliases(X="texts")` lets a caller write `X=` for `texts=`."""

    def decorate(method: F) -> F:
        @wraps(method)
        def renaming(*arguments: Any, **keywords: Any) -> Any:
            for alias in own_names.keys() & keywords.keys():
                if own_names[alias] in keywords:
                    raise TypeError(
                        f"{alias} is another name for {own_names[alias]}; pass only one"
                    )
                keywords[own_names[alias]] = keywords.pop(alias)
            return method(*arguments, **keywords)

        return cast(F, renaming)

    return decorate
