AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: undrift puts back deleted and altered secrets in this account and region.

Parameters:
  SecretPrefix:
    Type: String
    Default: ""
    # An empty value in a list would match every name.
    AllowedPattern: "^$|^[A-Za-z0-9/_+=.@!-]+(,[A-Za-z0-9/_+=.@!-]+)*$"
    ConstraintDescription: must be prefixes of secret names, separated by commas, with no wildcard or space
    Description: >-
      Prefixes of secret names, separated by commas. undrift can access only the secrets whose names
      start with one of them. Empty means all secrets.
  ProtectParameters:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: >-
      Whether undrift may protect SSM Parameter Store too. With false it has no permission there. With
      true, also add "ssm" to `stores` in undrift.toml and push it.
  ParameterPrefix:
    Type: String
    Default: /
    AllowedPattern: "^/[A-Za-z0-9/_.-]*(,/[A-Za-z0-9/_.-]*)*$"
    ConstraintDescription: must be prefixes that each start with /, separated by commas, with no wildcard or space
    Description: >-
      With ProtectParameters, undrift can access only the parameters whose names start with one of
      these prefixes, separated by commas. A parameter named foo counts as /foo.
  ReadValues:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: >-
      Whether undrift may read values, to keep encrypted copies. With false it is denied that
      permission, and cannot bring back a secret that was deleted without recovery.
  EscrowKeyArn:
    Type: String
    Default: ""
    AllowedPattern: "^$|^arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/.+$"
    ConstraintDescription: must be the ARN of a key, not of an alias
    Description: Your own symmetric KMS key for encrypting the copies. Empty means that the stack creates one.
  ExistingLedgerTable:
    Type: String
    Default: ""
    AllowedPattern: "^[A-Za-z0-9_.-]*$"
    ConstraintDescription: must be the name of a table, not its ARN
    Description: The ledger table that a deleted stack left, to be used again. Empty means that the stack creates one.
  ExistingEscrowTable:
    Type: String
    Default: ""
    AllowedPattern: "^[A-Za-z0-9_.-]*$"
    ConstraintDescription: must be the name of a table, not its ARN
    Description: The same for the escrow table. Also give that stack's key as EscrowKeyArn.
  ExistingHistoryTable:
    Type: String
    Default: ""
    AllowedPattern: "^[A-Za-z0-9_.-]*$"
    ConstraintDescription: must be the name of a table, not its ARN
    Description: The same for the history table.
  SecondCopyBucket:
    Type: String
    Default: ""
    AllowedPattern: "^$|^[a-z0-9][a-z0-9.-]+[a-z0-9]$"
    ConstraintDescription: must be the name of a bucket, without s3://
    Description: >-
      A bucket in another account that gets a second copy of every secret. This and the next three
      are outputs of the second-copy stack. Empty means no second copy.
  SecondCopyKeyArn:
    Type: String
    Default: ""
    AllowedPattern: "^$|^arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/.+$"
    ConstraintDescription: must be the ARN of a key, not of an alias
    Description: The KMS key that encrypts the second copy. It is in the bucket's region.
  SecondCopyRoleArn:
    Type: String
    Default: ""
    AllowedPattern: "^$|^arn:[a-z-]+:iam::[0-9]{12}:role/[A-Za-z0-9/_+=.@-]+$"
    ConstraintDescription: must be the ARN of a role
    Description: The role that the repair function assumes to write the second copy.
  SecondCopyLockDays:
    Type: Number
    Default: 30
    MinValue: 2
    MaxValue: 3650
    Description: How long the bucket locks each copy. undrift writes a new one half way through.
  RotationFunctions:
    Type: String
    Default: SecretsManager*
    AllowedPattern: "^[A-Za-z0-9*_-]+(,[A-Za-z0-9*_-]+)*$"
    ConstraintDescription: must be names or patterns, separated by commas, with no space
    Description: >-
      The names of your rotation functions, or patterns for them, separated by commas. To put
      rotation back, undrift needs permission to invoke them. The default covers the functions that
      the AWS console creates.
  RotationRoles:
    Type: String
    Default: ""
    AllowedPattern: "^$|^arn:[a-z-]+:iam::[0-9]{12}:role/[A-Za-z0-9/_+=.@*-]+(,arn:[a-z-]+:iam::[0-9]{12}:role/[A-Za-z0-9/_+=.@*-]+)*$"
    ConstraintDescription: must be the ARNs of roles, separated by commas, with no space
    Description: >-
      The ARNs of the roles that rotate your managed external secrets, separated by commas. To put
      their rotation back, undrift needs permission to pass these roles to Secrets Manager. Empty
      means none.
  NoticeEmail:
    Type: String
    Default: ""
    Description: An e-mail address that gets notices and alarms. Empty means none.
  WebhookSecretArn:
    Type: String
    Default: ""
    AllowedPattern: "^$|^arn:[a-z-]+:secretsmanager:[a-z0-9-]+:[0-9]{12}:secret:[A-Za-z0-9/_+=.@!-]+$"
    ConstraintDescription: must be the full ARN of a secret, and not the URL itself
    Description: >-
      A secret whose value is the URL of a Slack, Teams or other webhook. Notices and alarms are
      posted there. Empty means none.
  CreateDashboard:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Whether to create a CloudWatch dashboard, named after the stack and its region.
  CreateTrail:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: >-
      EventBridge gets deletion events only if a CloudTrail trail logs write events. Choose true if
      this region has no such trail. Without one, undrift finds a secret's deletion at the next
      sweep, and cannot say who deleted a secret or a parameter.
  SweepMinutes:
    Type: Number
    Default: 5
    AllowedValues: [1, 2, 5, 10, 15, 30, 60]
    Description: The minutes between sweeps. A sweep lists all secrets to find changes that no event reported.
  SweepMemory:
    Type: Number
    Default: 128
    MinValue: 128
    MaxValue: 10240
    Description: The sweep function's memory in MiB. More memory also gives it more CPU. Raise it if you have over 100,000 secrets.
  LogRetentionDays:
    Type: Number
    Default: 90
    AllowedValues: [7, 14, 30, 60, 90, 180, 365, 731, 1827, 3653]
    Description: How long the functions' logs are kept.
  EventSource:
    Type: String
    Default: aws.secretsmanager
    Description: >-
      Leave this as it is. Only AWS can send events from an aws.* source, which is why they can be
      trusted. Tests change it.

Rules:
  SecondCopyIsWhole:
    RuleCondition: !Not [!Equals [!Ref SecondCopyBucket, ""]]
    Assertions:
      - Assert: !Not [!Or [!Equals [!Ref SecondCopyKeyArn, ""], !Equals [!Ref SecondCopyRoleArn, ""]]]
        AssertDescription: SecondCopyBucket needs SecondCopyKeyArn and SecondCopyRoleArn too.
  ExistingEscrowHasItsKey:
    RuleCondition: !Not [!Equals [!Ref ExistingEscrowTable, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref EscrowKeyArn, ""]]
        AssertDescription: ExistingEscrowTable needs EscrowKeyArn too, or its snapshots could not be opened.

Mappings:
  SweepPeriod:
    "1": { Rate: rate(1 minute), Seconds: 60 }
    "2": { Rate: rate(2 minutes), Seconds: 120 }
    "5": { Rate: rate(5 minutes), Seconds: 300 }
    "10": { Rate: rate(10 minutes), Seconds: 600 }
    "15": { Rate: rate(15 minutes), Seconds: 900 }
    "30": { Rate: rate(30 minutes), Seconds: 1800 }
    "60": { Rate: rate(60 minutes), Seconds: 3600 }

Conditions:
  HasEmail: !Not [!Equals [!Ref NoticeEmail, ""]]
  HasRotationRoles: !Not [!Equals [!Ref RotationRoles, ""]]
  HasSecondCopy: !And [!Not [!Equals [!Ref SecondCopyBucket, ""]], !Not [!Equals [!Ref SecondCopyRoleArn, ""]]]
  HasWebhook: !Not [!Equals [!Ref WebhookSecretArn, ""]]
  MakesEscrow: !Equals [!Ref ExistingEscrowTable, ""]
  MakesHistory: !Equals [!Ref ExistingHistoryTable, ""]
  MakesKey: !Equals [!Ref EscrowKeyArn, ""]
  MakesLedger: !Equals [!Ref ExistingLedgerTable, ""]
  ProtectsParameters: !Equals [!Ref ProtectParameters, "true"]
  ReadsValues: !Equals [!Ref ReadValues, "true"]
  WantsDashboard: !Equals [!Ref CreateDashboard, "true"]
  WantsTrail: !Equals [!Ref CreateTrail, "true"]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [x86_64]
    MemorySize: 128
    Environment:
      Variables:
        UNDRIFT_STACK: !Ref AWS::StackName
        UNDRIFT_ACCOUNT: !Ref AWS::AccountId
        UNDRIFT_PREFIX: !Ref SecretPrefix
        UNDRIFT_PARAMETER_PREFIX: !If [ProtectsParameters, !Ref ParameterPrefix, !Ref AWS::NoValue]
        UNDRIFT_TABLE: !If [MakesLedger, !Ref Ledger, !Ref ExistingLedgerTable]
        UNDRIFT_ESCROW_TABLE: !If [MakesEscrow, !Ref Escrow, !Ref ExistingEscrowTable]
        UNDRIFT_HISTORY_TABLE: !If [MakesHistory, !Ref History, !Ref ExistingHistoryTable]
        UNDRIFT_ESCROW_KEY: !If [MakesKey, !GetAtt SealingKey.Arn, !Ref EscrowKeyArn]
        UNDRIFT_READ_VALUES: !Ref ReadValues
        UNDRIFT_COPY_BUCKET: !Ref SecondCopyBucket
        UNDRIFT_COPY_KEY: !Ref SecondCopyKeyArn
        UNDRIFT_COPY_ROLE: !Ref SecondCopyRoleArn
        UNDRIFT_COPY_LOCK_DAYS: !Ref SecondCopyLockDays
        UNDRIFT_JOBS: !Ref Jobs
        UNDRIFT_DEAD_LETTERS: !Ref DeadLetters
        UNDRIFT_TOPIC: !Ref Notices
        # The runtime's root certificates. Without this, a cold start also reads every symlink to them.
        SSL_CERT_FILE: /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem

Resources:
  # State. The tables are kept even if the stack fails to be created, because deletion protection
  # would make that rollback fail.

  Ledger:
    Type: AWS::DynamoDB::Table
    Condition: MakesLedger
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      DeletionProtectionEnabled: true
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: id, AttributeType: S }
      KeySchema:
        - { AttributeName: id, KeyType: HASH }
      PointInTimeRecoverySpecification:
        PointInTimeRecoveryEnabled: true

  # No point-in-time recovery: a backup would keep what `retire --forget` erases.
  Escrow:
    Type: AWS::DynamoDB::Table
    Condition: MakesEscrow
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      DeletionProtectionEnabled: true
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: secret, AttributeType: S }
        - { AttributeName: id, AttributeType: S }
      KeySchema:
        - { AttributeName: secret, KeyType: HASH }
        - { AttributeName: id, KeyType: RANGE }

  # The repair role can only add to it, and operators can only read it.
  History:
    Type: AWS::DynamoDB::Table
    Condition: MakesHistory
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      DeletionProtectionEnabled: true
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: secret, AttributeType: S }
        - { AttributeName: id, AttributeType: S }
      KeySchema:
        - { AttributeName: secret, KeyType: HASH }
        - { AttributeName: id, KeyType: RANGE }
      TimeToLiveSpecification: { AttributeName: expires, Enabled: true }
      PointInTimeRecoverySpecification:
        PointInTimeRecoveryEnabled: true

  # The account may manage the key, and only the repair role may use it, whatever IAM allows others.
  SealingKey:
    Type: AWS::KMS::Key
    Condition: MakesKey
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: !Sub Encrypts the snapshots of the undrift stack ${AWS::StackName}.
      EnableKeyRotation: true
      KeyPolicy:
        Version: "2012-10-17"
        Statement:
          - Sid: TheAccountManages
            Effect: Allow
            Principal:
              AWS: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:root
            Action:
              - kms:CancelKeyDeletion
              - kms:CreateAlias
              - kms:DeleteAlias
              - kms:Describe*
              - kms:Disable*
              - kms:Enable*
              - kms:Get*
              - kms:List*
              - kms:PutKeyPolicy
              - kms:RevokeGrant
              - kms:ScheduleKeyDeletion
              - kms:TagResource
              - kms:UntagResource
              - kms:Update*
            Resource: "*"
          - Sid: OnlyRepairSealsAndOpens
            Effect: Allow
            Principal:
              AWS: !GetAtt RepairRole.Arn
            Action: [kms:GenerateDataKey, kms:Decrypt]
            Resource: "*"

  Jobs:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      # Six times the repair function's timeout.
      VisibilityTimeout: 360
      MessageRetentionPeriod: 345600
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetters.Arn
        # Must equal the engine's limit on deliveries.
        maxReceiveCount: 25

  DeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  JobsPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Jobs]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OnlyOverTls
            Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt Jobs.Arn
            Condition:
              Bool:
                aws:SecureTransport: "false"

  DeadLettersPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref DeadLetters]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: UndeliveredEvents
            Effect: Allow
            Principal: { Service: events.amazonaws.com }
            Action: sqs:SendMessage
            Resource: !GetAtt DeadLetters.Arn
            Condition:
              ArnEquals:
                aws:SourceArn: !GetAtt SecretEvents.Arn
          - !If
            - ProtectsParameters
            - Sid: UndeliveredParameterEvents
              Effect: Allow
              Principal: { Service: events.amazonaws.com }
              Action: sqs:SendMessage
              Resource: !GetAtt DeadLetters.Arn
              Condition:
                ArnEquals:
                  aws:SourceArn: !GetAtt ParameterEvents.Arn
            - !Ref AWS::NoValue
          - Sid: OnlyOverTls
            Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt DeadLetters.Arn
            Condition:
              Bool:
                aws:SecureTransport: "false"

  # Not encrypted with the AWS managed key, as CloudWatch alarms cannot publish under it.
  Notices:
    Type: AWS::SNS::Topic

  NoticesByEmail:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties:
      TopicArn: !Ref Notices
      Protocol: email
      Endpoint: !Ref NoticeEmail

  # Intake: event to job

  SecretEvents:
    Type: AWS::Events::Rule
    Properties:
      Description: Changes to secrets. A rule in the state ENABLED gets no events for read-only calls.
      State: ENABLED
      EventPattern:
        source: [!Ref EventSource]
        account: [!Ref AWS::AccountId]
        region: [!Ref AWS::Region]
        detail-type:
          - AWS API Call via CloudTrail
          - AWS Service Event via CloudTrail
          - Secret Label Updated
      Targets:
        - Id: intake
          Arn: !GetAtt Intake.Arn
          DeadLetterConfig:
            Arn: !GetAtt DeadLetters.Arn

  IntakePermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Intake
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt SecretEvents.Arn

  # The calls are named, because the agent on every instance makes write calls to SSM all day.
  ParameterEvents:
    Type: AWS::Events::Rule
    Condition: ProtectsParameters
    Properties:
      Description: Changes to parameters. The service's own events need no trail, and name no author.
      State: ENABLED
      EventPattern:
        source: [aws.ssm]
        account: [!Ref AWS::AccountId]
        region: [!Ref AWS::Region]
        $or:
          - detail-type: [Parameter Store Change, Parameter Store Policy Action]
          - detail:
              eventName:
                - PutParameter
                - DeleteParameter
                - DeleteParameters
                - LabelParameterVersion
                - UnlabelParameterVersion
                - PutResourcePolicy
                - DeleteResourcePolicy
          - detail:
              eventName: [AddTagsToResource, RemoveTagsFromResource]
              requestParameters:
                resourceType: [Parameter]
      Targets:
        - Id: intake
          Arn: !GetAtt Intake.Arn
          DeadLetterConfig:
            Arn: !GetAtt DeadLetters.Arn

  ParameterEventsPermission:
    Type: AWS::Lambda::Permission
    Condition: ProtectsParameters
    Properties:
      FunctionName: !Ref Intake
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt ParameterEvents.Arn

  Intake:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: undrift-intake }
    Properties:
      Description: Turns an event about a secret into a job.
      CodeUri: functions/intake
      Timeout: 30
      Role: !GetAtt IntakeRole.Arn
      LoggingConfig: { LogGroup: !Ref IntakeLogs }

  IntakeFailures:
    Type: AWS::Lambda::EventInvokeConfig
    Properties:
      FunctionName: !Ref Intake
      Qualifier: $LATEST
      MaximumRetryAttempts: 2
      DestinationConfig:
        OnFailure: { Destination: !GetAtt DeadLetters.Arn }

  IntakeLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  IntakeRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: sts:AssumeRole }
      Policies:
        - PolicyName: intake
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:SendMessage]
                Resource: [!GetAtt Jobs.Arn, !GetAtt DeadLetters.Arn]
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt IntakeLogs.Arn

  # Repair: job to outcome

  Repair:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: undrift-repair }
    Properties:
      Description: Checks the secret that a job names, and takes a snapshot of it or repairs it.
      CodeUri: functions/repair
      # Shorter than the engine's lease.
      Timeout: 60
      # For the CPU that comes with it. With less, a restore of many cannot keep to the write quota.
      MemorySize: 512
      Role: !GetAtt RepairRole.Arn
      LoggingConfig: { LogGroup: !Ref RepairLogs }

  RepairTrigger:
    Type: AWS::Lambda::EventSourceMapping
    DependsOn: RepairSeals
    Properties:
      FunctionName: !Ref Repair
      EventSourceArn: !GetAtt Jobs.Arn
      BatchSize: 10
      FunctionResponseTypes: [ReportBatchItemFailures]
      # Reserved concurrency would throttle, which uses up a job's deliveries. This must equal the
      # number of workers by which the AWS adapter divides max_writes_per_second.
      ScalingConfig: { MaximumConcurrency: 4 }

  RepairLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  RepairRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: sts:AssumeRole }
      Policies:
        - PolicyName: repair
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # Scoped by name: with a tag condition, a read of a purged secret would be denied.
              #
              # Fn::Join takes only a literal delimiter, so only the first ARN of a list can name
              # this region and account. The two conditions limit the other ARNs to them.
              - Effect: Allow
                Action:
                  - secretsmanager:DescribeSecret
                  - secretsmanager:GetResourcePolicy
                  - secretsmanager:ListSecretVersionIds
                  - secretsmanager:RestoreSecret
                  - secretsmanager:CreateSecret
                  - secretsmanager:UpdateSecret
                  - secretsmanager:PutSecretValue
                  - secretsmanager:UpdateSecretVersionStage
                  - secretsmanager:TagResource
                  - secretsmanager:UntagResource
                  - secretsmanager:DeleteResourcePolicy
                  - secretsmanager:RotateSecret
                  - secretsmanager:CancelRotateSecret
                  - secretsmanager:ReplicateSecretToRegions
                Resource: !Split
                  - ","
                  - !Sub
                    - arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${Names}*
                    - Names: !Join ["*,arn:*:secretsmanager:*:*:secret:", !Split [",", !Ref SecretPrefix]]
                Condition:
                  StringEquals:
                    aws:RequestedRegion: !Ref AWS::Region
                  StringEqualsIfExists:
                    aws:ResourceAccount: !Ref AWS::AccountId
              - Effect: Allow
                Action: [secretsmanager:PutResourcePolicy]
                Resource: !Split
                  - ","
                  - !Sub
                    - arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${Names}*
                    - Names: !Join ["*,arn:*:secretsmanager:*:*:secret:", !Split [",", !Ref SecretPrefix]]
                Condition:
                  StringEquals:
                    aws:RequestedRegion: !Ref AWS::Region
                  StringEqualsIfExists:
                    aws:ResourceAccount: !Ref AWS::AccountId
                  Bool:
                    secretsmanager:BlockPublicPolicy: "true"
              # An explicit denial, so that no resource policy can grant the permission.
              - !If
                - ReadsValues
                - Effect: Allow
                  Action: [secretsmanager:GetSecretValue]
                  Resource: !Split
                    - ","
                    - !Sub
                      - arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${Names}*
                      - Names: !Join ["*,arn:*:secretsmanager:*:*:secret:", !Split [",", !Ref SecretPrefix]]
                  Condition:
                    StringEquals:
                      aws:RequestedRegion: !Ref AWS::Region
                    StringEqualsIfExists:
                      aws:ResourceAccount: !Ref AWS::AccountId
                - Effect: Deny
                  Action: [secretsmanager:GetSecretValue]
                  Resource: "*"
              # This action cannot be scoped. It touches no secret.
              - Effect: Allow
                Action: [secretsmanager:GetRandomPassword]
                Resource: "*"
              # The KMS keys of the secrets and their replicas, usable only through Secrets Manager.
              - Effect: Allow
                Action: [kms:Decrypt, kms:Encrypt, kms:GenerateDataKey]
                Resource: !Sub arn:${AWS::Partition}:kms:*:*:key/*
                Condition:
                  StringLike:
                    kms:ViaService: "secretsmanager.*"
              - Effect: Allow
                Action: [kms:DescribeKey]
                Resource: !Sub arn:${AWS::Partition}:kms:${AWS::Region}:*:key/*
              - Effect: Allow
                Action: [lambda:InvokeFunction]
                Resource: !Split
                  - ","
                  - !Sub
                    - arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Names}
                    - Names: !Join [",arn:*:lambda:*:*:function:", !Split [",", !Ref RotationFunctions]]
                Condition:
                  StringEquals:
                    aws:RequestedRegion: !Ref AWS::Region
                  StringEqualsIfExists:
                    aws:ResourceAccount: !Ref AWS::AccountId
              - !If
                - HasRotationRoles
                - Effect: Allow
                  Action: [iam:PassRole]
                  Resource: !Split [",", !Ref RotationRoles]
                  Condition:
                    StringEquals:
                      iam:PassedToService: secretsmanager.amazonaws.com
                - !Ref AWS::NoValue
              - !If
                - HasSecondCopy
                - Effect: Allow
                  Action: [sts:AssumeRole]
                  Resource: !Ref SecondCopyRoleArn
                - !Ref AWS::NoValue
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:Query, dynamodb:DeleteItem]
                Resource: !If
                  - MakesEscrow
                  - !GetAtt Escrow.Arn
                  - !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingEscrowTable}
              - Effect: Allow
                Action: [dynamodb:GetItem]
                Resource: !If
                  - MakesLedger
                  - !GetAtt Ledger.Arn
                  - !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingLedgerTable}
              - Effect: Allow
                Action: [dynamodb:PutItem]
                Resource: !If
                  - MakesLedger
                  - !GetAtt Ledger.Arn
                  - !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingLedgerTable}
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["secret#*", down, flood, mass-guard]
              - Effect: Allow
                Action: [dynamodb:DeleteItem]
                Resource: !If
                  - MakesLedger
                  - !GetAtt Ledger.Arn
                  - !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingLedgerTable}
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["secret#*"]
              - Effect: Allow
                Action: [dynamodb:PutItem]
                Resource: !If
                  - MakesHistory
                  - !GetAtt History.Arn
                  - !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingHistoryTable}
              - Effect: Allow
                Action:
                  - sqs:ReceiveMessage
                  - sqs:DeleteMessage
                  - sqs:ChangeMessageVisibility
                  - sqs:GetQueueAttributes
                Resource: !GetAtt Jobs.Arn
              - Effect: Allow
                Action: [sqs:SendMessage]
                Resource: !GetAtt DeadLetters.Arn
              - Effect: Allow
                Action: [sns:Publish]
                Resource: !Ref Notices
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt RepairLogs.Arn
        - !If
          - ProtectsParameters
          - PolicyName: parameters
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                # The ARN of both foo and /foo ends in parameter/foo.
                - Effect: Allow
                  Action:
                    - ssm:ListTagsForResource
                    - ssm:GetResourcePolicies
                    - ssm:PutParameter
                    - ssm:AddTagsToResource
                    - ssm:RemoveTagsFromResource
                    - ssm:PutResourcePolicy
                    - ssm:DeleteResourcePolicy
                  Resource: !Split
                    - ","
                    - !Sub
                      - arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${Names}*
                      - Names: !Join ["*,arn:*:ssm:*:*:parameter", !Split [",", !Ref ParameterPrefix]]
                  Condition:
                    StringEquals:
                      aws:RequestedRegion: !Ref AWS::Region
                    StringEqualsIfExists:
                      aws:ResourceAccount: !Ref AWS::AccountId
                # Every get, and the history, returns a plain String in clear, with no call to KMS.
                - !If
                  - ReadsValues
                  - Effect: Allow
                    Action: [ssm:GetParameter, ssm:GetParameterHistory]
                    Resource: !Split
                      - ","
                      - !Sub
                        - arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${Names}*
                        - Names: !Join ["*,arn:*:ssm:*:*:parameter", !Split [",", !Ref ParameterPrefix]]
                    Condition:
                      StringEquals:
                        aws:RequestedRegion: !Ref AWS::Region
                      StringEqualsIfExists:
                        aws:ResourceAccount: !Ref AWS::AccountId
                  - Effect: Deny
                    Action: [ssm:GetParameter*]
                    Resource: "*"
                # This action cannot be scoped. It returns no values.
                - Effect: Allow
                  Action: [ssm:DescribeParameters]
                  Resource: "*"
                - Effect: Allow
                  Action: [kms:Decrypt, kms:Encrypt, kms:GenerateDataKey]
                  Resource: !Sub arn:${AWS::Partition}:kms:${AWS::Region}:*:key/*
                  Condition:
                    StringLike:
                      kms:ViaService: "ssm.*"
          - !Ref AWS::NoValue

  # Separate from the role to avoid a circular dependency, as the key's policy names the role.
  RepairSeals:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: seal
      Roles: [!Ref RepairRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [kms:GenerateDataKey, kms:Decrypt]
            Resource: !If [MakesKey, !GetAtt SealingKey.Arn, !Ref EscrowKeyArn]

  # Sweep: timer to jobs

  SweepSchedule:
    Type: AWS::Events::Rule
    Properties:
      Description: Starts a sweep.
      State: ENABLED
      ScheduleExpression: !FindInMap [SweepPeriod, !Ref SweepMinutes, Rate]
      Targets:
        - Id: sweep
          Arn: !GetAtt Sweep.Arn

  SweepPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Sweep
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt SweepSchedule.Arn

  Sweep:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: undrift-sweep }
    Properties:
      Description: Compares the secrets with the ledger, and queues a job for each one that differs.
      CodeUri: functions/sweep
      Timeout: 240
      MemorySize: !Ref SweepMemory
      Role: !GetAtt SweepRole.Arn
      LoggingConfig: { LogGroup: !Ref SweepLogs }
      Environment:
        Variables:
          UNDRIFT_SWEEP_MINUTES: !Ref SweepMinutes

  # A failed sweep is not retried or kept, because the next one does its work. SilentSweep fires if
  # none finishes in three periods.
  SweepFailures:
    Type: AWS::Lambda::EventInvokeConfig
    Properties:
      FunctionName: !Ref Sweep
      Qualifier: $LATEST
      MaximumRetryAttempts: 0
      MaximumEventAgeInSeconds: 60

  SweepLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  SweepRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: sts:AssumeRole }
      Policies:
        - PolicyName: sweep
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # This action cannot be scoped. It returns no values.
              - Effect: Allow
                Action: [secretsmanager:ListSecrets]
                Resource: "*"
              - !If
                - ProtectsParameters
                - Effect: Allow
                  Action: [ssm:DescribeParameters]
                  Resource: "*"
                - !Ref AWS::NoValue
              - Effect: Allow
                Action: [kms:DescribeKey]
                Resource: !Sub arn:${AWS::Partition}:kms:${AWS::Region}:*:key/*
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Scan]
                Resource: !If
                  - MakesLedger
                  - !GetAtt Ledger.Arn
                  - !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingLedgerTable}
              - Effect: Allow
                Action: [dynamodb:PutItem]
                Resource: !If
                  - MakesLedger
                  - !GetAtt Ledger.Arn
                  - !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingLedgerTable}
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys:
                      - "secret#*"
                      - sweep
                      - mass-guard
                      - !If [ProtectsParameters, "sweep#ssm:", !Ref AWS::NoValue]
              # Only the names, so that the first sweep of a new ledger can say what escrow holds.
              - Effect: Allow
                Action: [dynamodb:Scan]
                Resource: !If
                  - MakesEscrow
                  - !GetAtt Escrow.Arn
                  - !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingEscrowTable}
                Condition:
                  ForAllValues:StringEquals:
                    dynamodb:Attributes: [secret, id]
                  StringEquals:
                    dynamodb:Select: SPECIFIC_ATTRIBUTES
              - Effect: Allow
                Action: [sqs:SendMessage]
                Resource: !GetAtt Jobs.Arn
              # To remove the dead letter of a secret that is no longer parked.
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility]
                Resource: !GetAtt DeadLetters.Arn
              - Effect: Allow
                Action: [sns:Publish]
                Resource: !Ref Notices
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt SweepLogs.Arn

  # Alarms

  DeadLettersWaiting:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: undrift has given up on a secret or a message. Run `undrift dlq list`.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions:
        - Name: QueueName
          Value: !GetAtt DeadLetters.QueueName
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore
      AlarmActions: [!Ref Notices]
      OKActions: [!Ref Notices]

  # A parked secret has its own notice, but an unreadable message has none. Without this alarm, such
  # a message would go unnoticed while the alarm above is already firing.
  MessagesRejected:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: undrift could not read an event, a job or a record. Run `undrift dlq list`.
      Namespace: undrift
      MetricName: Rejected
      Dimensions:
        - Name: Stack
          Value: !Ref AWS::StackName
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Notices]

  SilentSweep:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: >-
        No undrift sweep has finished in three sweep periods. Run `undrift sweep` to see why. In a
        new stack this is in alarm until the first sweep.
      Namespace: undrift
      MetricName: SweepFinished
      Dimensions:
        - Name: Stack
          Value: !Ref AWS::StackName
      Statistic: Sum
      Period: !FindInMap [SweepPeriod, !Ref SweepMinutes, Seconds]
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref Notices]
      OKActions: [!Ref Notices]

  OverdueWork:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: >-
        undrift's queued jobs or notices are not being processed. Run `undrift status`, and check the
        repair function's trigger and logs.
      Namespace: undrift
      MetricName: Overdue
      Dimensions:
        - Name: Stack
          Value: !Ref AWS::StackName
      Statistic: Maximum
      Period: !FindInMap [SweepPeriod, !Ref SweepMinutes, Seconds]
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore
      AlarmActions: [!Ref Notices]
      OKActions: [!Ref Notices]

  SecondCopyLag:
    Type: AWS::CloudWatch::Alarm
    Condition: HasSecondCopy
    Properties:
      AlarmDescription: undrift's second copy has been behind for three sweep periods. Run `undrift status`.
      Namespace: undrift
      MetricName: SecondCopyBehind
      Dimensions:
        - Name: Stack
          Value: !Ref AWS::StackName
      Statistic: Minimum
      Period: !FindInMap [SweepPeriod, !Ref SweepMinutes, Seconds]
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore
      AlarmActions: [!Ref Notices]
      OKActions: [!Ref Notices]

  # The optional relay: topic to webhook

  Relay:
    Type: AWS::Serverless::Function
    Condition: HasWebhook
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: undrift-relay }
    Properties:
      Description: Posts notices and alarms to a webhook.
      CodeUri: functions/relay
      Timeout: 30
      Role: !GetAtt RelayRole.Arn
      LoggingConfig: { LogGroup: !Ref RelayLogs }
      Environment:
        Variables:
          UNDRIFT_WEBHOOK_SECRET: !Ref WebhookSecretArn

  NoticesByWebhook:
    Type: AWS::SNS::Subscription
    Condition: HasWebhook
    Properties:
      TopicArn: !Ref Notices
      Protocol: lambda
      Endpoint: !GetAtt Relay.Arn

  RelayPermission:
    Type: AWS::Lambda::Permission
    Condition: HasWebhook
    Properties:
      FunctionName: !Ref Relay
      Action: lambda:InvokeFunction
      Principal: sns.amazonaws.com
      SourceArn: !Ref Notices

  RelayFailures:
    Type: AWS::Lambda::EventInvokeConfig
    Condition: HasWebhook
    Properties:
      FunctionName: !Ref Relay
      Qualifier: $LATEST
      MaximumRetryAttempts: 2
      DestinationConfig:
        OnFailure: { Destination: !GetAtt DeadLetters.Arn }

  RelayLogs:
    Type: AWS::Logs::LogGroup
    Condition: HasWebhook
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  RelayRole:
    Type: AWS::IAM::Role
    Condition: HasWebhook
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: sts:AssumeRole }
      Policies:
        - PolicyName: relay
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource: !Ref WebhookSecretArn
              - Effect: Allow
                Action: [kms:Decrypt]
                Resource: !Sub arn:${AWS::Partition}:kms:*:*:key/*
                Condition:
                  StringEquals:
                    kms:EncryptionContext:SecretARN: !Ref WebhookSecretArn
              - Effect: Allow
                Action: [sqs:SendMessage]
                Resource: !GetAtt DeadLetters.Arn
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt RelayLogs.Arn

  # The optional dashboard

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: WantsDashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "x": 0, "y": 0, "width": 8, "height": 6, "properties": {
            "title": "Protected secrets", "region": "${AWS::Region}", "view": "timeSeries", "period": 300,
            "metrics": [
              ["undrift", "Protected", "Stack", "${AWS::StackName}", {"stat": "Maximum"}]]}},
          {"type": "metric", "x": 8, "y": 0, "width": 8, "height": 6, "properties": {
            "title": "Parked secrets", "region": "${AWS::Region}", "view": "timeSeries", "period": 300,
            "metrics": [
              ["undrift", "StillParked", "Stack", "${AWS::StackName}", {"stat": "Maximum"}],
              ["undrift", "Parked", "Stack", "${AWS::StackName}", {"stat": "Sum", "label": "Newly parked"}]]}},
          {"type": "metric", "x": 16, "y": 0, "width": 8, "height": 6, "properties": {
            "title": "Minutes since a sweep finished", "region": "${AWS::Region}", "view": "timeSeries", "period": 60,
            "metrics": [
              ["undrift", "SweepFinished", "Stack", "${AWS::StackName}", {"stat": "Sum", "id": "swept", "visible": false}],
              [{"expression": "FILL(swept, 0)", "id": "all", "visible": false}],
              [{"expression": "(EPOCH(all) - FILL(IF(all > 0, EPOCH(all)), REPEAT)) / 60", "id": "age", "label": "Sweep age"}]]}},
          {"type": "metric", "x": 0, "y": 6, "width": 12, "height": 6, "properties": {
            "title": "Repairs", "region": "${AWS::Region}", "view": "timeSeries", "period": 300,
            "metrics": [
              ["undrift", "Repaired", "Stack", "${AWS::StackName}", {"stat": "Sum"}]]}},
          {"type": "metric", "x": 12, "y": 6, "width": 12, "height": 6, "properties": {
            "title": "Time to repair", "region": "${AWS::Region}", "view": "timeSeries", "period": 300,
            "metrics": [
              ["undrift", "SecondsToRepair", "Stack", "${AWS::StackName}", {"stat": "p50", "label": "Median"}],
              ["undrift", "SecondsToRepair", "Stack", "${AWS::StackName}", {"stat": "Maximum", "label": "Longest"}]]}}
        ]}

  # The optional trail

  Trail:
    Type: AWS::CloudTrail::Trail
    Condition: WantsTrail
    DependsOn: TrailBucketPolicy
    Properties:
      TrailName: !Sub ${AWS::StackName}-trail
      S3BucketName: !Ref TrailBucket
      IsLogging: true
      EnableLogFileValidation: true
      EventSelectors:
        - { ReadWriteType: WriteOnly, IncludeManagementEvents: true }

  # Kept, as a bucket with logs in it would stop the stack from being deleted.
  TrailBucket:
    Type: AWS::S3::Bucket
    Condition: WantsTrail
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: { SSEAlgorithm: AES256 }
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules:
          - { Status: Enabled, ExpirationInDays: !Ref LogRetentionDays }

  TrailBucketPolicy:
    Type: AWS::S3::BucketPolicy
    Condition: WantsTrail
    Properties:
      Bucket: !Ref TrailBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TrailWrites
            Effect: Allow
            Principal: { Service: cloudtrail.amazonaws.com }
            Action: [s3:GetBucketAcl, s3:PutObject]
            Resource:
              - !GetAtt TrailBucket.Arn
              - !Sub ${TrailBucket.Arn}/AWSLogs/${AWS::AccountId}/*
            Condition:
              ArnEquals:
                aws:SourceArn: !Sub arn:${AWS::Partition}:cloudtrail:${AWS::Region}:${AWS::AccountId}:trail/${AWS::StackName}-trail
          - Sid: OnlyOverTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt TrailBucket.Arn, !Sub "${TrailBucket.Arn}/*"]
            Condition:
              Bool:
                aws:SecureTransport: "false"

# The undrift command finds the deployment's resources through these outputs and the parameters.
Outputs:
  LedgerTable:
    Value: !If [MakesLedger, !Ref Ledger, !Ref ExistingLedgerTable]
  EscrowTable:
    Value: !If [MakesEscrow, !Ref Escrow, !Ref ExistingEscrowTable]
  HistoryTable:
    Value: !If [MakesHistory, !Ref History, !Ref ExistingHistoryTable]
  EscrowKey:
    Value: !If [MakesKey, !GetAtt SealingKey.Arn, !Ref EscrowKeyArn]
  ReadsValues:
    Value: !Ref ReadValues
  JobQueue:
    Value: !Ref Jobs
  DeadLetterQueue:
    Value: !Ref DeadLetters
  NoticeTopic:
    Description: Subscribe here for notices and alarms.
    Value: !Ref Notices
  IntakeFunction:
    Value: !Ref Intake
  SweepFunction:
    Value: !Ref Sweep
  EventRule:
    Value: !Ref SecretEvents
  ParameterRule:
    Condition: ProtectsParameters
    Value: !Ref ParameterEvents
  SweepRule:
    Value: !Ref SweepSchedule
  RepairTrigger:
    Value: !Ref RepairTrigger
  RepairRole:
    Description: If a secret or a parameter uses a customer managed key, that key's policy must allow this role.
    Value: !GetAtt RepairRole.Arn
  # Older versions of the command read this as one prefix, so it never holds a list.
  SecretNames:
    Description: The secret names that the first value of SecretPrefix matches.
    Value: !Sub
      - ${First}*
      - First: !Select [0, !Split [",", !Ref SecretPrefix]]
  ConfigEdition:
    Description: The newest configuration version that the functions can read.
    Value: "2"
