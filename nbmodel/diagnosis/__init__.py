"""Turn problems into findings: trace their causes, and try and rank their repairs."""

from nbmodel.checks import problems
from nbmodel.diagnosis.finding import Finding, Repair
from nbmodel.diagnosis.findings import findings

__all__ = ["Finding", "Repair", "findings", "problems"]
